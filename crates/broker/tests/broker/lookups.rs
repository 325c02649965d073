//! How a name that the admin has not listed is looked up while there is an outbound proxy. The
//! admin lists the site's address, and no other.

use std::net::Ipv4Addr;
use std::sync::Arc;

use parking_lot::Mutex;
use remote_llm_broker::Broker;
use remote_llm_store::NetworkPolicy;
use remote_llm_testkit::{Proxy, ProxyKind};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, RCODE, ResourceRecord};

use crate::commands::{Site, tunnel};
use crate::rig::{Rig, settings};

async fn behind(kind: ProxyKind, outbound_dns: &str) -> (Rig, Site, Proxy) {
    let (mut rig, site) = (Rig::start().await, Site::start().await);
    let proxy = Proxy::start(kind, "ops", "hunter2").await;
    rig.restart(&[("OUTBOUND_DNS", outbound_dns)], Vec::new()).await;
    rig.set(|settings| {
        settings.proxy = Some(proxy.url().parse().unwrap());
        settings.network_policy = NetworkPolicy::Open;
        settings.allowed_hosts = vec![site.at("127.0.0.1").parse().unwrap()];
    })
    .await;
    (rig, site, proxy)
}

/// A DNS-over-HTTP server, under a name that only the proxy knows. It notes what it is asked, and
/// has `site.test` as an alias for 127.0.0.1.
async fn resolver() -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let authority = format!("resolver.test:{}", listener.local_addr().unwrap().port());
    let asked: Arc<Mutex<Vec<String>>> = Arc::default();
    let noted = asked.clone();
    let answer = async move |query: bytes::Bytes| {
        let mut reply = Packet::parse(&query).unwrap().into_reply();
        let (name, real) = (reply.questions[0].qname.clone(), Name::new_unchecked("real.test"));
        noted.lock().push(name.to_string());
        match name.to_string().as_str() {
            "site.test" => reply.answers.extend([
                ResourceRecord::new(name, CLASS::IN, 60, RData::CNAME(real.clone().into())),
                ResourceRecord::new(real, CLASS::IN, 60, RData::A(Ipv4Addr::LOCALHOST.into())),
            ]),
            "garbled.test" => return b"<html>".to_vec(),
            "long.test" => return vec![0; 1 << 17],
            "empty.test" => {}
            _ => *reply.rcode_mut() = RCODE::NameError,
        }
        reply.build_bytes_vec_compressed().unwrap()
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (authority, asked)
}

#[tokio::test]
async fn until_the_operator_chooses_a_resolver_none_is_asked() {
    let (rig, site, proxy) = behind(ProxyKind::Http, "").await;
    let refusal = tunnel(&rig.serving, &site.at("localhost")).await.unwrap_err();
    assert!(refusal.contains("set OUTBOUND_DNS"), "{refusal}");
    assert!(proxy.targets().is_empty() && site.connections() == 0);
}

#[tokio::test]
async fn a_query_goes_through_the_proxy_and_its_answer_is_checked() {
    for kind in [ProxyKind::Http, ProxyKind::Socks5] {
        let ((resolver, asked), unlisted) = (resolver().await, Site::start().await);
        let (rig, site, proxy) = behind(kind, &format!("http://{resolver}/dns-query")).await;
        tunnel(&rig.serving, &site.at("site.test")).await.unwrap();
        assert_eq!(proxy.targets(), [resolver, site.at("127.0.0.1")]);

        for (host, fault) in [
            ("site.test", "private or link-local"),
            ("none.test", "no such name"),
            ("empty.test", "has no address"),
            ("garbled.test", "is not DNS"),
            ("long.test", "too long"),
        ] {
            let refusal = tunnel(&rig.serving, &unlisted.at(host)).await.unwrap_err();
            assert!(refusal.contains(fault), "{refusal}");
        }
        assert_eq!(unlisted.connections(), 0);

        rig.set(|settings| settings.network_policy = NetworkPolicy::Ask).await;
        asked.lock().clear();
        tunnel(&rig.serving, &site.at("secret.site.test")).await.unwrap_err();
        assert!(asked.lock().is_empty(), "a name was looked up without consent");
    }
}

#[tokio::test]
async fn the_servers_resolver_gives_the_proxy_a_checked_address() {
    let (rig, site, proxy) = behind(ProxyKind::Http, "server").await;
    tunnel(&rig.serving, &site.at("localhost")).await.unwrap();
    assert_eq!(proxy.targets(), [site.at("127.0.0.1")]);
}

#[tokio::test]
async fn a_proxy_that_resolves_gets_the_name_unless_that_is_local() {
    let (rig, site, proxy) = behind(ProxyKind::Socks5, "proxy").await;
    tunnel(&rig.serving, &site.at("site.test")).await.unwrap();
    let unlisted = Site::start().await;
    for host in ["localhost", "127.0.0.1"] {
        let refusal = tunnel(&rig.serving, &unlisted.at(host)).await.unwrap_err();
        assert!(refusal.starts_with("HTTP/1.1 403"), "{refusal}");
    }
    assert_eq!(proxy.targets(), [site.at("site.test")]);
}

#[tokio::test]
async fn any_other_choice_stops_the_start() {
    let rig = Rig::start().await;
    let settings = settings(&rig.provider, &[("OUTBOUND_DNS", "localhost:53")], Vec::new());
    let broker = Broker::new(rig.store, settings.unwrap(), &prometheus::Registry::new()).await;
    assert!(broker.err().unwrap().message.starts_with("OUTBOUND_DNS: expected"));
}
