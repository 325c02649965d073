//! Chooses the layers on which the next one builds.

use std::collections::{BTreeSet, HashMap};

use crate::wire::Layer;

/// Git looks for an object in one pack after another, so small layers are merged past this many.
const MOST_LAYERS: usize = 16;

/// Lowest first.
#[derive(Clone, Default)]
pub struct Chain(pub Vec<Layer>);

impl Chain {
    /// The newest whole chain among the layers that can be used.
    pub fn choose(usable: Vec<Layer>, most_bytes: u64) -> Self {
        let by_id: HashMap<_, _> = usable.iter().map(|layer| (layer.id(), layer)).collect();
        let down_from = |top| {
            let below = |layer: &&Layer| by_id.get(&layer.below?).copied();
            let layers: Vec<&Layer> =
                std::iter::successors(Some(top), below).take(MOST_LAYERS + 1).collect();
            layers.last().is_some_and(|lowest| lowest.below.is_none()).then_some(layers)
        };
        let chains = usable.iter().filter_map(down_from);
        let newest = chains.max_by_key(|layers| (layers[0].made_at, layers.len()));
        let mut layers: Vec<_> = newest.into_iter().flatten().rev().cloned().collect();
        layers
            .truncate(worth_keeping(&Vec::from_iter(layers.iter().map(Layer::bytes)), most_bytes));
        Self(layers)
    }

    pub fn gather(&self, field: fn(&Layer) -> &BTreeSet<String>) -> BTreeSet<String> {
        self.0.iter().flat_map(field).cloned().collect()
    }
}

/// How many layers of these sizes stay. One that is sent again at least doubles, so no byte is
/// sent often.
fn worth_keeping(sizes: &[u64], most_bytes: u64) -> usize {
    let above = |at: usize| sizes.iter().skip(at + 1).sum::<u64>();
    if above(0) > most_bytes {
        return 0;
    }
    if sizes.len() < MOST_LAYERS {
        return sizes.len();
    }
    (0..MOST_LAYERS / 2).take_while(|at| sizes[*at] > above(*at)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_layers_are_merged_and_large_ones_stay() {
        let with_small = |large: &[u64], small| [large, &vec![1; small]].concat();
        assert_eq!(worth_keeping(&[], 100), 0);
        assert_eq!(worth_keeping(&with_small(&[90], 14), 100), 15);
        assert_eq!(worth_keeping(&with_small(&[90], 15), 100), 1);
        assert_eq!(worth_keeping(&with_small(&[90, 30], 14), 100), 2);
        assert_eq!(worth_keeping(&with_small(&[9], 15), 100), 0);
        assert_eq!(worth_keeping(&[500, 60, 60], 100), 0);
    }
}
