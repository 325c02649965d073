use remote_llm_broker::{Broker, Wire, test_proxy};
use remote_llm_testkit::{Proxy, ProxyKind};

use crate::commands::{Site, tunnel};
use crate::rig::{Rig, costing, settings};

const KINDS: [ProxyKind; 2] = [ProxyKind::Http, ProxyKind::Socks5];

async fn use_proxy(rig: &Rig, url: &str) {
    rig.set(|settings| settings.proxy = Some(url.parse().unwrap())).await;
}

#[tokio::test]
async fn the_admins_proxy_wins_from_the_next_call_of_a_running_turn() {
    let mut rig = Rig::start().await;
    let configured = Proxy::start(ProxyKind::Http, "ops", "hunter2").await;
    let admins = Proxy::start(ProxyKind::Socks5, "ops", "hunter2").await;
    rig.restart(&[("OUTBOUND_PROXY", &configured.url())], Vec::new()).await;
    rig.provider.respond_with(|_| Some(costing(10)));
    let _meter = rig.turn(Wire::Responses);
    let call = async || {
        assert_eq!(rig.call(Wire::Responses).await.0, 200);
        (configured.targets().len(), admins.targets().len())
    };
    assert_eq!(call().await, (1, 0));
    use_proxy(&rig, &admins.url()).await;
    assert_eq!(call().await, (1, 1));
    rig.set(|settings| settings.proxy = None).await;
    assert_eq!(call().await, (2, 1));
}

#[tokio::test]
async fn with_a_stopped_or_refusing_proxy_nothing_leaves_and_no_password_shows() {
    let (rig, site) = (Rig::start().await, Site::start().await);
    rig.set(|settings| settings.allowed_hosts = vec!["127.0.0.1".parse().unwrap()]).await;
    for kind in KINDS {
        let proxy = Proxy::start(kind, "ops", "another").await;
        let refusing = proxy.url().replace("another", "hunter2");
        // Bound, so that the port stays ours, but not listening.
        let closed = tokio::net::TcpSocket::new_v4().unwrap();
        closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = closed.local_addr().unwrap().to_string();
        for url in [refusing.replace(&proxy.address().to_string(), &address), refusing] {
            use_proxy(&rig, &url).await;
            let mut meter = rig.turn(Wire::Responses);
            let (status, body) = rig.call(Wire::Responses).await;
            let head = tunnel(&rig.serving, &site.at("127.0.0.1")).await.unwrap_err();
            let check = rig.broker.check_proxy().await.unwrap_err().to_string();
            assert!(matches!(status, 403 | 502) && head.contains("502"), "{body} {head}");
            assert!(![body, head, check].concat().contains("hunter2"));
            assert_eq!(meter.finish().await.total(), 0);
            let client = rig.broker.http_client().await.unwrap();
            let sent = client.get(format!("http://{}", site.at("127.0.0.1"))).send().await;
            assert!(sent.and_then(reqwest::Response::error_for_status).is_err());
        }
    }
    assert_eq!((rig.provider.calls().len(), site.connections()), (0, 0));
}

#[tokio::test]
async fn a_malformed_proxy_stops_the_start() {
    let rig = Rig::start().await;
    let settings = settings(&rig.provider, &[("OUTBOUND_PROXY", "ops:hunter2@proxy")], Vec::new());
    let broker = Broker::new(rig.store, settings.unwrap(), &prometheus::Registry::new()).await;
    let failure = broker.err().unwrap().to_string();
    assert!(failure.starts_with("OUTBOUND_PROXY: ") && !failure.contains("hunter2"), "{failure}");
}

#[tokio::test]
async fn the_proxy_gets_a_listed_name_as_it_is() {
    let (rig, site) = (Rig::start().await, Site::start().await);
    let listed = site.at("registry.test");
    rig.set(|settings| settings.allowed_hosts = vec![listed.parse().unwrap()]).await;
    for kind in KINDS {
        let proxy = Proxy::start(kind, "ops", "p@ss/word").await;
        let url = proxy.url().replace("p@ss/word", "p%40ss%2Fword");
        use_proxy(&rig, &url).await;
        tunnel(&rig.serving, &listed).await.unwrap();
        assert_eq!(proxy.targets(), [listed.as_str()]);
        let target = format!("http://{}", site.at("registry.test")).parse().unwrap();
        test_proxy(&url.parse().unwrap(), &target).await.unwrap();
        assert!(rig.broker.check_proxy().await.unwrap().unwrap().contains("ops:***@"));
    }
}

#[tokio::test]
async fn with_plain_socks5_the_server_resolves_the_name() {
    let (rig, site) = (Rig::start().await, Site::start().await);
    let proxy = Proxy::start(ProxyKind::Socks5, "ops", "hunter2").await;
    use_proxy(&rig, &proxy.url().replace("socks5h", "socks5")).await;
    rig.set(|settings| settings.allowed_hosts = vec!["localhost".parse().unwrap()]).await;
    tunnel(&rig.serving, &site.at("localhost")).await.unwrap();
    rig.provider.push(costing(10));
    let _meter = rig.turn(Wire::Chat);
    assert_eq!(rig.call(Wire::Chat).await.0, 200);
    assert_eq!(proxy.targets(), [site.at("127.0.0.1"), rig.provider.address().to_string()]);
}
