//! Looks a name up with hickory-resolver, for the static binary.
//!
//! glibc loads the machine's name-service modules even into a static program, and they can crash
//! it. So that program never calls glibc's resolver. This file only sets hickory-resolver up to ask
//! in glibc's order: `/etc/hosts` first, and then each nameserver in turn.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hickory_resolver::Resolver;
use hickory_resolver::config::{
    LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts,
};
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::Name;
use tokio::time::timeout;

use super::failure::Failure;

const RESOLV_CONF: &str = "/etc/resolv.conf";
/// glibc keeps the option `timeout` within these bounds. With zero, no answer would come in time.
const MIN_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn look_up(host: &str) -> Result<Vec<IpAddr>, Failure> {
    let name = Name::from_ascii(host).map_err(|_| Failure::NoSuchHost(host.into()))?;

    // With no nameserver, the resolver knows only `/etc/hosts` and the names under `localhost`.
    // With nameservers, it would ask them about each search domain before it reads that file.
    let no_nameservers = ResolverConfig::from_parts(None, Vec::new(), Vec::new());
    let mut options = ResolverOpts::default();
    options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
    if let Ok(addresses) = resolve(no_nameservers, options, name.clone()).await {
        return Ok(addresses);
    }

    let (config, options) = system_settings().map_err(|error| {
        Failure::NoNameserver(format!("cannot look up {host}: {RESOLV_CONF}: {error}"))
    })?;
    ask_in_turn(&name, &config, &options).await
}

fn system_settings() -> Result<(ResolverConfig, ResolverOpts), NetError> {
    let text = std::fs::read(RESOLV_CONF).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let (mut config, mut options) = if names_a_nameserver(&text) {
        hickory_resolver::system_conf::read_system_conf()?
    } else {
        // glibc then asks this machine, where hickory-resolver would fail.
        let local = NameServerConfig::udp_and_tcp(Ipv4Addr::LOCALHOST.into());
        (ResolverConfig::from_parts(None, Vec::new(), vec![local]), ResolverOpts::default())
    };
    options.timeout = options.timeout.clamp(MIN_TIMEOUT, MAX_TIMEOUT);
    options.use_hosts_file = ResolveHosts::Never;
    options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;

    // hickory-resolver passes over these two options.
    if has_option(&text, "no-aaaa") {
        options.ip_strategy = LookupIpStrategy::Ipv4Only;
    }
    if has_option(&text, "use-vc") {
        for server in &mut config.name_servers {
            *server = NameServerConfig::tcp(server.ip);
        }
    }
    Ok((config, options))
}

fn names_a_nameserver(resolv_conf: &str) -> bool {
    resolv_conf.lines().any(|line| line.split_whitespace().next() == Some("nameserver"))
}

fn has_option(resolv_conf: &str, option: &str) -> bool {
    let mut lines = resolv_conf.lines().filter_map(|line| line.strip_prefix("options"));
    lines.any(|line| line.split_whitespace().any(|word| word == option))
}

/// Asks the next nameserver only when an earlier one has failed, or has been silent for the
/// `timeout` of `resolv.conf`. hickory-resolver alone would ask two at once and believe the faster,
/// which may be a public server that knows no private names.
async fn ask_in_turn(
    name: &Name,
    config: &ResolverConfig,
    options: &ResolverOpts,
) -> Result<Vec<IpAddr>, Failure> {
    let mut failure = Failure::NoNameserver(format!("cannot look up {name}: no nameserver"));
    let mut not_asked = config.name_servers.iter();
    let mut waiting = FuturesUnordered::new();
    loop {
        if let Some(server) = not_asked.next() {
            waiting.push(ask(server, name, config, options));
        }
        match timeout(options.timeout, waiting.next()).await {
            Ok(Some(Err(error))) if error.is_temporary() => failure = error,
            Ok(Some(answer)) => return answer,
            Ok(None) => return Err(failure),
            // The silent server may still answer while the next one is asked.
            Err(_) => {}
        }
    }
}

async fn ask(
    server: &NameServerConfig,
    name: &Name,
    config: &ResolverConfig,
    options: &ResolverOpts,
) -> Result<Vec<IpAddr>, Failure> {
    let mut config = config.clone();
    config.name_servers = vec![server.clone()];
    resolve(config, options.clone(), name.clone()).await.map_err(|error| {
        if error.is_no_records_found() {
            Failure::NoSuchHost(name.to_ascii())
        } else {
            Failure::NoNameserver(format!("cannot look up {name}: {}: {error}", server.ip))
        }
    })
}

async fn resolve(
    config: ResolverConfig,
    options: ResolverOpts,
    name: Name,
) -> Result<Vec<IpAddr>, NetError> {
    let resolver = Resolver::builder_with_config(config, TokioRuntimeProvider::default())
        .with_options(options)
        .build()?;
    Ok(resolver.lookup_ip(name).await?.iter().collect())
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;
    use std::sync::{Arc, Mutex};

    use hickory_resolver::proto::op::{Message, ResponseCode};
    use hickory_resolver::proto::rr::{RData, Record, RecordType};
    use tokio::net::UdpSocket;

    use super::*;

    const FOUND: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 7);

    struct Nameserver {
        config: NameServerConfig,
        /// The names whose IPv4 addresses were asked for.
        asked: Arc<Mutex<Vec<String>>>,
    }

    fn config_of(socket: &UdpSocket) -> NameServerConfig {
        let mut config = NameServerConfig::udp(Ipv4Addr::LOCALHOST.into());
        config.connections[0].port = socket.local_addr().unwrap().port();
        config
    }

    /// Starts a server that knows the name `known`, and answers `otherwise` for any other name.
    async fn nameserver(known: &'static str, otherwise: ResponseCode) -> Nameserver {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let server = Nameserver { config: config_of(&socket), asked: Arc::default() };
        let asked = server.asked.clone();
        tokio::spawn(async move {
            let mut bytes = [0; 512];
            while let Ok((length, peer)) = socket.recv_from(&mut bytes).await {
                let mut reply = Message::from_vec(&bytes[..length]).unwrap().into_response();
                let query = reply.queries[0].clone();
                let name = query.name().to_ascii().trim_end_matches('.').to_owned();
                let is_ipv4 = query.query_type() == RecordType::A;
                if name != known {
                    reply.metadata.response_code = otherwise;
                } else if is_ipv4 {
                    let address = RData::A(FOUND.into());
                    reply.add_answer(Record::from_rdata(query.name().clone(), 0, address));
                }
                if is_ipv4 {
                    asked.lock().unwrap().push(name);
                }
                socket.send_to(&reply.to_vec().unwrap(), peer).await.unwrap();
            }
        });
        server
    }

    async fn find(
        host: &str,
        ndots: usize,
        servers: Vec<NameServerConfig>,
    ) -> Result<Vec<IpAddr>, Failure> {
        let search = vec!["a.test".parse().unwrap(), "b.test.".parse().unwrap()];
        let config = ResolverConfig::from_parts(None, search, servers);
        let mut options = ResolverOpts::default();
        options.ndots = ndots;
        options.timeout = Duration::from_secs(1);
        ask_in_turn(&Name::from_ascii(host).unwrap(), &config, &options).await
    }

    #[tokio::test]
    async fn the_names_under_localhost_need_no_nameserver() {
        let loopback = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        assert_eq!(look_up("my_registry_.localhost").await, Ok(loopback));
    }

    #[tokio::test]
    async fn search_and_ndots_decide_the_order() {
        for (ndots, host, expected, is_found) in [
            (1, "db", "db.a.test db.b.test", true),
            (1, "db.b.test", "db.b.test", true),
            (5, "db.b.test", "db.b.test.a.test db.b.test.b.test db.b.test", true),
            (5, "db.", "db", false),
            (1, "x.y", "x.y x.y.a.test x.y.b.test", false),
        ] {
            let server = nameserver("db.b.test", ResponseCode::NXDomain).await;
            let found = find(host, ndots, vec![server.config]).await;
            let missing = Failure::NoSuchHost(host.into());
            assert_eq!(found, if is_found { Ok(vec![FOUND.into()]) } else { Err(missing) });
            assert_eq!(server.asked.lock().unwrap().join(" "), expected);
        }
    }

    #[tokio::test]
    async fn a_silent_or_failing_server_gives_way_to_the_next_and_a_working_one_does_not() {
        let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let refusing = nameserver("", ResponseCode::Refused).await;
        let working = nameserver("db.b.test", ResponseCode::NXDomain).await;
        let spare = nameserver("", ResponseCode::NXDomain).await;
        let servers = vec![config_of(&silent), refusing.config, working.config, spare.config];
        assert_eq!(find("db", 1, servers).await, Ok(vec![FOUND.into()]));
        assert!(spare.asked.lock().unwrap().is_empty());
    }

    #[tokio::test]
    async fn a_failing_server_is_no_proof_that_a_name_is_unknown() {
        let server = nameserver("db.b.test", ResponseCode::ServFail).await;
        assert!(find("db", 1, vec![server.config.clone()]).await.is_ok());
        assert!(find("other", 1, vec![server.config]).await.unwrap_err().is_temporary());
    }

    #[test]
    fn an_option_counts_only_on_a_line_of_options() {
        let text = "# options no-aaaa\noptions ndots:5 use-vc\n";
        assert!(has_option(text, "use-vc") && !has_option(text, "no-aaaa"));
    }
}
