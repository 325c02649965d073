//! The one rule in the sandbox's packet filter. In the words of `nft`:
//!
//! ```text
//! table ip gate {
//!     chain gate {
//!         type filter hook prerouting priority 0
//!         ip protocol tcp ip daddr != 127.0.0.0/8 tproxy to LISTENER
//!     }
//! }
//! ```
//!
//! Unlike address translation, this needs no table of connections in the kernel. The attributes'
//! numbers are those of `linux/netfilter/nf_tables.h`.

use std::io;
use std::net::SocketAddrV4;

use rustix::net::netlink::NETFILTER;

use super::netlink::{Messages, attribute, nested, number, text};

const NAME: &str = "gate";
/// Places in the IPv4 header.
const PROTOCOL_AT: i32 = 9;
const DESTINATION_AT: i32 = 16;

/// Hands every TCP connection that is not for the loopback to `listener`, which sees the address
/// that was asked for as its own.
pub fn divert_to(listener: SocketAddrV4) -> io::Result<()> {
    let steps = [
        load_header_byte(PROTOCOL_AT),
        compare(libc::NFT_CMP_EQ, libc::IPPROTO_TCP as u8),
        load_header_byte(DESTINATION_AT),
        compare(libc::NFT_CMP_NEQ, 127),
        load(libc::NFT_REG_1, &listener.ip().octets()),
        load(libc::NFT_REG_2, &listener.port().to_be_bytes()),
        hand_over(libc::NFT_REG_1, libc::NFT_REG_2),
    ];
    let (table, ipv4) = (text(1, NAME), [libc::NFPROTO_IPV4 as u8, 0, 0, 0]);
    let (hook, priority) = (number(1, libc::NF_INET_PRE_ROUTING), number(2, 0));
    let chain = [text(3, NAME), nested(4, &[hook, priority]), text(7, "filter")].concat();
    let rule = [text(2, NAME), nested(4, &steps)].concat();
    let kind = |message: i32| (libc::NFNL_SUBSYS_NFTABLES << 8 | message) as u16;
    let batch = libc::NFNL_SUBSYS_NFTABLES.to_be_bytes();
    Messages::default()
        .mark(libc::NFNL_MSG_BATCH_BEGIN as u16, &batch)
        .request(kind(libc::NFT_MSG_NEWTABLE), &[&ipv4, &table])
        .request(kind(libc::NFT_MSG_NEWCHAIN), &[&ipv4, &table, &chain])
        .request(kind(libc::NFT_MSG_NEWRULE), &[&ipv4, &table, &rule])
        .mark(libc::NFNL_MSG_BATCH_END as u16, &batch)
        .send(Some(NETFILTER))
}

fn load_header_byte(offset: i32) -> Vec<u8> {
    let (register, base) =
        (number(1, libc::NFT_REG_1), number(2, libc::NFT_PAYLOAD_NETWORK_HEADER));
    let (offset, length) = (number(3, offset), number(4, 1));
    step("payload", &[register, base, offset, length])
}

fn compare(operator: i32, byte: u8) -> Vec<u8> {
    step("cmp", &[number(1, libc::NFT_REG_1), number(2, operator), data(3, &[byte])])
}

fn load(register: i32, value: &[u8]) -> Vec<u8> {
    step("immediate", &[number(1, register), data(2, value)])
}

fn hand_over(address_register: i32, port_register: i32) -> Vec<u8> {
    let family = number(1, libc::NFPROTO_IPV4);
    step("tproxy", &[family, number(2, address_register), number(3, port_register)])
}

fn step(name: &str, settings: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[text(1, name), nested(2, settings)])
}

fn data(kind: u16, value: &[u8]) -> Vec<u8> {
    nested(kind, &[attribute(1, value)])
}
