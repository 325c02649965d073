use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

/// Whether `address` is on the internet, and so not the server, its network or its cloud's
/// metadata service.
pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// Whether a name shows by itself that it is not on the internet.
pub(super) fn is_local_name(name: &str) -> bool {
    let local = ["arpa", "corp", "home", "internal", "lan", "local", "localdomain", "localhost"];
    name.rsplit_once('.').is_none_or(|(_, last)| local.contains(&last))
}

/// A connection from the server to its own public address would pass by any firewall in front of
/// it. Connecting a UDP socket sends nothing, and shows the route's source address.
pub(super) fn is_own(address: IpAddr) -> bool {
    let any: IpAddr = match address {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let source = UdpSocket::bind((any, 0))
        .and_then(|socket| socket.connect((address, 1)).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address)
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let special = match address.octets() {
        [0 | 224.., ..] => true,
        // Carrier-grade NAT, which VPNs and some clouds use inside.
        [100, 64..=127, ..] => true,
        // Protocol assignments and benchmarking.
        [192, 0, 0, _] | [198, 18..=19, ..] => true,
        // Azure's host agent.
        [168, 63, 129, 16] => true,
        _ => address.is_documentation(),
    };
    !(special || address.is_loopback() || address.is_private() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address within.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        // Teredo, other protocol assignments, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] => false,
        [first, ..] => (0x2000..0x3fff).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_own_if_it_is_its_routes_source() {
        assert!(is_own([127, 0, 0, 1].into()));
        assert!(!is_own([127, 0, 0, 2].into()));
    }

    #[test]
    fn a_name_without_a_public_ending_is_local() {
        for name in ["localhost", "wiki", "a.localhost", "a.b.internal", "a.local", "a.home.arpa"] {
            assert!(is_local_name(name), "{name}");
        }
        assert!(!is_local_name("example.com") && !is_local_name("internal.example.com"));
    }

    #[test]
    fn only_the_internet_is_public() {
        let inside = "0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.2 10.0.0.1 172.16.0.1 172.31.255.255 \
            192.168.1.1 169.254.0.1 100.64.0.1 100.127.0.1 198.19.0.1 192.0.0.8 224.0.0.1 \
            255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 fe80::1 fd00::1 \
            fec0::1 ff02::1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001:0:1::1";
        let outside = "11.0.0.1 172.32.0.1 100.128.0.1 223.1.1.1 ::ffff:11.0.0.1 2600::1 \
            2001:200::1 64:ff9b::11.0.0.1 2002:b00:1::";
        for (addresses, expected) in [(inside, false), (outside, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
