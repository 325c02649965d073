//! Suggests files for an `@path` that is being typed, in the terminal and in the editor.

/// The best matches first, and of equal ones the shortest. Letter case does not count.
pub fn best_matches<'a>(paths: &'a [String], typed: &str, limit: usize) -> Vec<&'a str> {
    let typed = typed.to_lowercase();
    let ranked = |path: &'a String| Some((rank(&path.to_lowercase(), &typed)?, path.len(), path));
    let mut matches: Vec<_> = paths.iter().filter_map(ranked).collect();
    matches.sort_unstable();
    matches.into_iter().take(limit).map(|(.., path)| path.as_str()).collect()
}

fn rank(path: &str, typed: &str) -> Option<usize> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let mut letters = path.chars();
    let is_scattered = typed.chars().all(|wanted| letters.any(|letter| letter == wanted));
    let best_first = [
        name.starts_with(typed),
        name.contains(typed),
        path.starts_with(typed),
        path.contains(typed),
        is_scattered,
    ];
    best_first.into_iter().position(|holds| holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_in_the_name_comes_before_one_in_the_path() {
        let best_first =
            ["src/deep/Cart.ts", "src/my-cart.ts", "cart/xx.ts", "a/cart/x", "c/a/r/t"];
        let paths: Vec<_> =
            ["other"].iter().chain(best_first.iter().rev()).map(|it| it.to_string()).collect();
        assert_eq!(best_matches(&paths, "cArt", 9), best_first);
        assert_eq!(best_matches(&paths, "cart", 2), best_first[..2]);
    }
}
