//! Answers a sandbox's DNS queries without looking anything up, since a lookup alone can carry data
//! out. Each name gets a made-up address, by which the broker knows it when a program connects.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr};

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use url::Host;

use super::own::is_sandboxs_own;
use super::parse_host;

/// 198.18.0.0/15 is set aside for benchmarks, and the broker refuses it like a private network.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const ADDRESSES: u32 = (1 << 17) - 2;
/// The oldest is forgotten. Its address leads nowhere until all others have been used.
const MOST_NAMES: usize = 4096;
const LIFETIME_SECONDS: u32 = 60;

#[derive(Default)]
pub(crate) struct Names {
    known: VecDeque<(Ipv4Addr, Host)>,
    next: u32,
}

impl Names {
    /// `None` for what is no query.
    pub fn answer(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        // One question and no answer: other records could make a small packet costly to read.
        if !matches!(query.get(2..12)?, [0..0x80, _, 0, 1, 0, 0, 0, 0, 0, 0 | 1]) {
            return None;
        }
        let query = Packet::parse(query).ok()?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        let question = query.questions.into_iter().next()?;
        match parse_host(&question.qname.to_string()).filter(may_exist) {
            Some(host) => reply.answers.extend(self.record(host, question.qtype).map(|data| {
                ResourceRecord::new(question.qname.clone(), CLASS::IN, LIFETIME_SECONDS, data)
            })),
            None => *reply.rcode_mut() = RCODE::NameError,
        }
        reply.questions.push(question);
        reply.build_bytes_vec_compressed().ok()
    }

    /// The name that `address` was given for, or else the address.
    pub fn host_at(&self, address: Ipv4Addr) -> Host {
        let found = self.known.iter().find(|(given, _)| *given == address);
        found.map_or(Host::Ipv4(address), |(_, host)| host.clone())
    }

    fn record(&mut self, host: Host, kind: QTYPE) -> Option<RData<'static>> {
        match (kind, is_sandboxs_own(&host)) {
            (QTYPE::TYPE(TYPE::A), true) => Some(RData::A(Ipv4Addr::LOCALHOST.into())),
            (QTYPE::TYPE(TYPE::AAAA), true) => Some(RData::AAAA(Ipv6Addr::LOCALHOST.into())),
            (QTYPE::TYPE(TYPE::A), false) => Some(RData::A(self.address_of(host).into())),
            _ => None,
        }
    }

    fn address_of(&mut self, host: Host) -> Ipv4Addr {
        if let Some((address, _)) = self.known.iter().find(|(_, known)| *known == host) {
            return *address;
        }
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS + self.next);
        self.next = (self.next + 1) % ADDRESSES;
        if self.known.len() == MOST_NAMES {
            self.known.pop_front();
        }
        self.known.push_back((address, host));
        address
    }
}

/// Tests count on it that nothing is under `invalid`, and no address here has a name under `arpa`.
fn may_exist(host: &Host) -> bool {
    let is_reserved =
        |name: &str| [".invalid", ".in-addr.arpa", ".ip6.arpa"].iter().any(|it| name.ends_with(it));
    matches!(host, Host::Domain(name) if !is_reserved(name))
}

#[cfg(test)]
mod tests {
    use simple_dns::{Name, Question};

    use super::*;

    fn query(name: &str, kind: TYPE) -> Vec<u8> {
        let mut query = Packet::new_query(7);
        let name = Name::new_unchecked(name);
        query.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
        query.build_bytes_vec().unwrap()
    }

    fn ask(names: &mut Names, name: &str, kind: TYPE) -> String {
        let reply = names.answer(&query(name, kind)).unwrap();
        let reply = Packet::parse(&reply).unwrap();
        assert_eq!((reply.id(), reply.questions[0].qname.to_string()), (7, name.to_owned()));
        match reply.answers.first().map(|record| &record.rdata) {
            Some(RData::A(it)) => Ipv4Addr::from(it.address).to_string(),
            Some(RData::AAAA(it)) => Ipv6Addr::from(it.address).to_string(),
            _ => format!("{:?}", reply.rcode()),
        }
    }

    #[test]
    fn a_name_gets_one_address_that_leads_back_to_it() {
        let mut names = Names::default();
        for (name, kind, expected) in [
            ("one.test", TYPE::A, "198.18.0.1"),
            ("two.test", TYPE::AAAA, "NoError"),
            ("two.test", TYPE::TXT, "NoError"),
            ("two.test", TYPE::A, "198.18.0.2"),
            ("ONE.Test", TYPE::A, "198.18.0.1"),
            ("app.localhost", TYPE::A, "127.0.0.1"),
            ("app.localhost", TYPE::AAAA, "::1"),
            ("no.invalid", TYPE::A, "NameError"),
            ("1.0.18.198.in-addr.arpa", TYPE::PTR, "NameError"),
            ("a b.test", TYPE::A, "NameError"),
            ("10.0.0.1", TYPE::A, "NameError"),
        ] {
            assert_eq!(ask(&mut names, name, kind), expected, "{name}");
        }
        assert_eq!(names.host_at([198, 18, 0, 2].into()).to_string(), "two.test");
        assert_eq!(names.host_at([198, 18, 0, 3].into()).to_string(), "198.18.0.3");
    }

    #[test]
    fn a_forgotten_names_address_does_not_pass_to_the_next() {
        let mut names = Names::default();
        for number in 0..=MOST_NAMES {
            names.address_of(Host::Domain(format!("{number}.test")));
        }
        assert_eq!(names.known.len(), MOST_NAMES);
        assert_eq!(names.host_at([198, 18, 0, 1].into()).to_string(), "198.18.0.1");
    }

    #[test]
    fn what_is_no_query_gets_no_answer() {
        let (mut names, sound) = (Names::default(), query("one.test", TYPE::A));
        for length in 0..sound.len() {
            assert_eq!(names.answer(&sound[..length]), None);
        }
        let reply = names.answer(&sound).unwrap();
        assert_eq!(names.answer(&reply), None);
    }
}
