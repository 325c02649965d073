//! Writes the editor's TypeScript types from the Rust ones.

use std::collections::BTreeMap;

use remote_llm_client::{ChatEvent, Comparison, Forked, Rewound, SoFar};
use remote_llm_protocol::rewind::{PastPrompt, RewindScope};
use remote_llm_protocol::sign_in::DeviceCode;
use remote_llm_sync::writeback::FileDiff;
use ts_rs::{Config, TS, TypeVisitor};

use crate::Status;
use crate::changes::DecideRequest;
use crate::greeting::VERSION;
use crate::personal::PersonalOffer;

const FILE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../editor-plugin/src/shared/generated/bridge.ts");
const COMMAND: &str = "UPDATE_CONTRACT=1 cargo test -p remote-llm-bridge contract";

struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Only a derived type has a path, and a declaration.
        if T::output_path().is_none() {
            return;
        }
        let (name, declaration) = (T::ident(&self.config), T::decl(&self.config));
        match self.by_name.insert(name.clone(), declaration.clone()) {
            Some(earlier) => assert_eq!(earlier, declaration, "two types are called {name}"),
            None => T::visit_dependencies(self),
        }
    }
}

#[test]
fn the_editors_contract_is_that_of_the_rust_types() {
    let config = Config::new().with_large_int("number");
    let mut declarations = Declarations { config, by_name: BTreeMap::new() };
    declarations.visit::<ChatEvent>();
    declarations.visit::<DecideRequest>();
    declarations.visit::<FileDiff>();
    declarations.visit::<Status>();
    declarations.visit::<DeviceCode>();
    declarations.visit::<SoFar>();
    declarations.visit::<PastPrompt>();
    declarations.visit::<RewindScope>();
    declarations.visit::<Rewound>();
    declarations.visit::<Forked>();
    declarations.visit::<Comparison>();
    declarations.visit::<PersonalOffer>();

    let mut text = format!(
        "// Do not edit. `{COMMAND}` writes this file.\n\n\
         import type * as acp from \"@agentclientprotocol/sdk\";\n\n\
         export const CONTRACT_VERSION = {VERSION};\n"
    );
    for declaration in declarations.by_name.values() {
        text += &format!("\nexport {}\n", declaration.replace(" \n", "\n"));
    }
    if std::env::var_os("UPDATE_CONTRACT").is_some() {
        std::fs::write(FILE, &text).unwrap();
    }
    let stored = std::fs::read_to_string(FILE).unwrap().replace("\r\n", "\n");
    assert!(stored == text, "the editor's types are stale; run `{COMMAND}`");
}
