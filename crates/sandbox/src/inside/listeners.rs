//! Finds the TCP ports that listen in the sandbox's network.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const MAX_LISTENERS: usize = 1000;
const LISTEN: &str = "0A";

pub fn ports() -> Vec<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    let ports: BTreeSet<_> = tables.flat_map(|table| in_table(BufReader::new(table))).collect();
    ports.into_iter().collect()
}

/// The kernel lists the listeners first, so the connections need not be read.
fn in_table(table: impl BufRead) -> Vec<u16> {
    let lines = table.lines().skip(1).map_while(Result::ok);
    let listeners = lines.map_while(|line| listener(&line)).take(MAX_LISTENERS);
    let is_localhost = |address: IpAddr| {
        address.is_unspecified() || address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
    };
    listeners.filter(|(address, _)| is_localhost(*address)).map(|(_, port)| port).collect()
}

fn listener(line: &str) -> Option<(IpAddr, u16)> {
    let mut fields = line.split_whitespace();
    let (address, port) = fields.nth(1)?.split_once(':')?;
    fields.nth(1).filter(|state| *state == LISTEN)?;
    let mut bytes = Vec::new();
    for word in address.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(address) => IpAddr::from(address),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some((address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    #[test]
    fn only_what_localhost_reaches_is_listed() {
        let table = "sl local remote st
            0: 0100007F:1435 00000000:0000 0A
            1: 0200007F:0050 00000000:0000 0A
            2: 00000000000000000000000001000000:0BB8 0:0000 0A
            3: 00000000:1F90 00000000:0000 0A
            4: 0100007F:9C40 0100007F:1435 01";
        assert_eq!(super::in_table(table.as_bytes()), [5173, 3000, 8080]);
    }
}
