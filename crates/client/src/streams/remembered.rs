//! The ports that the user has allowed for a project. They are kept on this machine, where no
//! server can add to them, and apart for each gateway.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;

use remote_llm_link::MAX_PORTS;
use remote_llm_protocol::Failure;
use serde::{Deserialize, Serialize};

use crate::state::{cannot, create_private_directory};
use crate::{Http, Project};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RememberedPorts {
    /// Each opens here when it listens in the sandbox.
    pub forwarded: BTreeSet<u16>,
    pub exposed: BTreeSet<u16>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    gateways: BTreeMap<String, RememberedPorts>,
}

impl Project {
    pub fn remembered_ports(&self, http: &Http) -> Result<RememberedPorts, Failure> {
        Ok(self.stored_ports()?.gateways.remove(&http.gateway().to_string()).unwrap_or_default())
    }

    pub fn change_remembered_ports<T>(
        &self,
        http: &Http,
        change: impl FnOnce(&mut RememberedPorts) -> T,
    ) -> Result<T, Failure> {
        create_private_directory(&self.state_directory)?;
        let lock = self.ports_file().with_extension("lock");
        let _lock = (File::create(&lock).and_then(|file| file.lock().map(|()| file)))
            .map_err(|error| cannot("lock", &lock, &error))?;
        let mut stored = self.stored_ports()?;
        let ports = stored.gateways.entry(http.gateway().to_string()).or_default();
        let result = change(ports);
        if ports.forwarded.len().max(ports.exposed.len()) > MAX_PORTS {
            return Err(Failure::invalid(format!(
                "at most {MAX_PORTS} ports are remembered each way"
            ))
            .hint("`remote-llm ports forget PORT` makes room"));
        }
        let text = serde_json::to_vec(&stored).expect("its keys are strings");
        self.state.replace(&self.ports_file(), &text).map(|()| result)
    }

    fn stored_ports(&self) -> Result<Stored, Failure> {
        let path = self.ports_file();
        let stored = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Ok(Stored { format: FORMAT, gateways: BTreeMap::new() });
            }
            read => read.and_then(|text| Ok(serde_json::from_slice::<Stored>(&text)?)),
        };
        match stored {
            Ok(stored) if stored.format <= FORMAT => Ok(stored),
            Ok(_) => Err(Failure::other(format!("{} is from a newer release", path.display()))
                .hint("upgrade remote-llm")),
            Err(error) => {
                Err(cannot("read", &path, &error).hint("delete it to forget those ports"))
            }
        }
    }

    fn ports_file(&self) -> PathBuf {
        self.state_directory.join("ports.json")
    }
}
