//! Looks a name up in `/etc/hosts` and then in DNS, with no help from the C library.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::Duration;

use resolv_conf::{Config, ScopedIp};
use ring::rand::{self, SystemRandom};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::failure::Failure;

const DNS_PORT: u16 = 53;
/// The lengths that DNS allows.
const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;
/// A server may send 512 bytes to a client that does not ask for more. Some send more anyway.
const MAX_DATAGRAM: usize = 4096;

pub struct Resolver {
    hosts: String,
    config: Config,
    servers: Vec<SocketAddr>,
}

/// No addresses means that the name does not exist.
type Reply = io::Result<Vec<IpAddr>>;

impl Resolver {
    /// As for glibc, a file that is missing is empty, and a line that makes no sense is skipped.
    pub fn of_this_machine() -> Self {
        let read = |path| std::fs::read(path).unwrap_or_default();
        Self::new(&read("/etc/hosts"), &read("/etc/resolv.conf"))
    }

    fn new(hosts: &[u8], resolv_conf: &[u8]) -> Self {
        let (config, _) = Config::parse_with_errors(resolv_conf);
        let servers = config.get_nameservers_or_local().into_iter();
        let servers = servers.map(address_of).collect();
        Self { hosts: String::from_utf8_lossy(hosts).into(), config, servers }
    }

    pub async fn look_up(mut self, host: &str) -> Result<Vec<IpAddr>, Failure> {
        let name = host.trim_end_matches('.').to_ascii_lowercase();
        let listed = self.listed(&name);
        if !listed.is_empty() {
            return Ok(listed);
        }
        // RFC 6761 keeps these for loopback.
        if name.rsplit('.').next() == Some("localhost") {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        let (candidates, mut fault) = (self.candidates(host), None);
        for candidate in &candidates {
            match self.ask_in_turn(candidate).await {
                Ok(addresses) if !addresses.is_empty() => return Ok(addresses),
                Ok(_) => {}
                // Where the name was tried first as it stands, that verdict counts, as for glibc.
                Err(error) if candidate == host || candidates.first() != Some(&host.into()) => {
                    fault = Some(error);
                }
                Err(_) => {}
            }
        }
        Err(match fault {
            Some(fault) => Failure::NoNameserver(format!("cannot look up {host}: {fault}")),
            None => Failure::NoSuchHost(host.into()),
        })
    }

    fn listed(&self, name: &str) -> Vec<IpAddr> {
        let address_in = |line: &str| {
            let mut words = line.split('#').next()?.split_whitespace();
            let address = words.next()?.parse().ok();
            address.filter(|_| words.any(|it| it.trim_end_matches('.').eq_ignore_ascii_case(name)))
        };
        self.hosts.lines().filter_map(address_in).collect()
    }

    /// The name under each search domain, and as it stands: first if it has `ndots` dots, or last.
    fn candidates(&self, host: &str) -> Vec<String> {
        let domains = self.config.get_last_search_or_domain().map(|it| it.trim_matches('.'));
        let domains = domains.filter(|domain| !domain.is_empty() && !host.ends_with('.'));
        let mut names = Vec::from_iter(domains.map(|domain| format!("{host}.{domain}")));
        let comes_first = host.matches('.').count() >= self.config.ndots as usize;
        names.insert(if comes_first { 0 } else { names.len() }, host.into());
        names
    }

    /// A server that fails goes to the back, so that it is not waited for under each search domain.
    async fn ask_in_turn(&mut self, name: &str) -> Reply {
        if name.len() > MAX_NAME || name.split('.').any(|label| label.len() > MAX_LABEL) {
            return Ok(Vec::new());
        }
        // The checked form refuses names that are in use, such as `my_registry_`.
        let (name, mut fault) = (Name::new_unchecked(name), None);
        for _ in 0..self.servers.len() * self.config.attempts.clamp(1, 5) as usize {
            let Some(&server) = self.servers.first() else { break };
            match tokio::join!(
                self.ask(server, &name, TYPE::A),
                self.ask(server, &name, TYPE::AAAA)
            ) {
                (Ok(v4), Ok(v6)) => return Ok([v4, v6].concat()),
                (Ok(found), Err(_)) | (Err(_), Ok(found)) if !found.is_empty() => return Ok(found),
                // Some firewalls drop every query for IPv6.
                (Ok(none), Err(it)) if it.kind() == io::ErrorKind::TimedOut => return Ok(none),
                (Err(error), _) | (_, Err(error)) => {
                    fault = Some(io::Error::other(format!("{}: {error}", server.ip())));
                }
            }
            self.servers.rotate_left(1);
        }
        fault.map_or(Ok(Vec::new()), Err)
    }

    async fn ask(&self, server: SocketAddr, name: &Name<'_>, kind: TYPE) -> Reply {
        if kind == TYPE::AAAA && self.config.no_aaaa {
            return Ok(Vec::new());
        }
        let id = rand::generate(&SystemRandom::new()).map_err(|_| io::ErrorKind::Other)?;
        let mut query = Packet::new_query(u16::from_ne_bytes(id.expose()));
        query.set_flags(PacketFlag::RECURSION_DESIRED);
        query.questions.push(Question::new(name.clone(), kind.into(), CLASS::IN.into(), false));
        let exchange = async {
            if !self.config.use_vc
                && let Some(reply) = over_udp(server, &query).await?
            {
                return reply;
            }
            over_tcp(server, &query).await
        };
        let patience = Duration::from_secs(self.config.timeout.clamp(1, 30).into());
        let silent = |_| Err(io::Error::new(io::ErrorKind::TimedOut, "no answer"));
        timeout(patience, exchange).await.unwrap_or_else(silent)
    }
}

/// A link-local address comes with the name or the number of its interface.
fn address_of(server: ScopedIp) -> SocketAddr {
    let ScopedIp::V6(ip, Some(scope)) = server else {
        return (IpAddr::from(server), DNS_PORT).into();
    };
    let index = std::fs::read_to_string(format!("/sys/class/net/{scope}/ifindex")).unwrap_or(scope);
    SocketAddrV6::new(ip, DNS_PORT, 0, index.trim().parse().unwrap_or(0)).into()
}

/// `None` if the reply is too long for a datagram.
async fn over_udp(server: SocketAddr, query: &Packet<'_>) -> io::Result<Option<Reply>> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&query.build_bytes_vec().map_err(io::Error::other)?).await?;
    loop {
        let mut bytes = Vec::with_capacity(MAX_DATAGRAM);
        socket.recv_buf(&mut bytes).await?;
        // The header alone says this, and what follows it may be cut anywhere.
        if simple_dns::header_buffer::has_flags(&bytes, PacketFlag::TRUNCATION) == Ok(true) {
            return Ok(None);
        }
        if let Some(reply) = reply_to(query, &bytes) {
            return Ok(Some(reply));
        }
    }
}

async fn over_tcp(server: SocketAddr, query: &Packet<'_>) -> Reply {
    let mut stream = TcpStream::connect(server).await?;
    let bytes = query.build_bytes_vec().map_err(io::Error::other)?;
    stream.write_all(&[&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat()).await?;
    let mut bytes = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut bytes).await?;
    reply_to(query, &bytes).unwrap_or_else(|| Err(io::Error::other("its reply makes no sense")))
}

/// `None` if these bytes answer no such query.
fn reply_to(query: &Packet<'_>, bytes: &[u8]) -> Option<Reply> {
    let asked = |packet: &Packet<'_>| {
        packet.questions.first().map(|it| (it.qname.to_string().to_ascii_lowercase(), it.qtype))
    };
    let reply = Packet::parse(bytes).ok().filter(|reply| reply.id() == query.id())?;
    if !matches!(reply.rcode(), RCODE::NoError | RCODE::NameError) {
        return Some(Err(io::Error::other(format!("it answered {:?}", reply.rcode()))));
    }
    // Beside the addresses stand only the aliases that led to them.
    let addresses = reply.answers.iter().filter_map(|record| match &record.rdata {
        RData::A(a) => Some(Ipv4Addr::from(a.address).into()),
        RData::AAAA(aaaa) => Some(Ipv6Addr::from(aaaa.address).into()),
        _ => None,
    });
    (asked(&reply) == asked(query)).then(|| Ok(addresses.collect()))
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use simple_dns::ResourceRecord;

    use super::*;

    const FOUND: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 7);

    /// Knows `db.b.test`, fails for `broken.test`, and is silent for `silent.test` and about IPv6
    /// in `old.test`. It notes each name that it is asked. A stray datagram comes before each reply.
    async fn nameserver() -> (SocketAddr, Arc<Mutex<Vec<String>>>) {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (address, asked) = (socket.local_addr().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let log = asked.clone();
        tokio::spawn(async move {
            let mut bytes = [0; 512];
            while let Ok((length, peer)) = socket.recv_from(&mut bytes).await {
                let mut reply = Packet::parse(&bytes[..length]).unwrap().into_reply();
                let Question { qname, qtype, .. } = reply.questions[0].clone();
                let (name, is_v4) = (qname.to_string(), qtype == TYPE::A.into());
                log.lock().unwrap().extend(is_v4.then(|| name.clone()));
                let record = |ip: Ipv4Addr| {
                    ResourceRecord::new(qname.clone(), CLASS::IN, 0, RData::A(ip.into()))
                };
                let mut stray = reply.clone();
                stray.set_id(reply.id().wrapping_add(1));
                stray.answers.push(record(Ipv4Addr::BROADCAST));
                match name.as_str() {
                    "db.b.test" => reply.answers.extend(is_v4.then(|| record(FOUND))),
                    _ if name.ends_with("silent.test") => continue,
                    _ if name.ends_with("old.test") && !is_v4 => continue,
                    _ if name.ends_with("broken.test") => *reply.rcode_mut() = RCODE::ServerFailure,
                    _ => *reply.rcode_mut() = RCODE::NameError,
                }
                for packet in [stray, reply] {
                    socket.send_to(&packet.build_bytes_vec().unwrap(), peer).await.unwrap();
                }
            }
        });
        (address, asked)
    }

    fn resolver(conf: &str, servers: &[SocketAddr]) -> Resolver {
        let hosts = b"192.0.2.1 one.test Alias # hidden\n\xff\n::2 alias\n192.0.2.3 own.localhost";
        Resolver { servers: servers.into(), ..Resolver::new(hosts, conf.as_bytes()) }
    }

    #[tokio::test]
    async fn the_hosts_file_and_localhost_need_no_nameserver() {
        for (host, expected) in [
            ("ALIAS.", "Ok([192.0.2.1, ::2])"),
            ("own.localhost", "Ok([192.0.2.3])"),
            ("registry.localhost", "Ok([127.0.0.1, ::1])"),
            ("hidden", r#"Err(NoSuchHost("hidden"))"#),
        ] {
            assert_eq!(format!("{:?}", resolver("", &[]).look_up(host).await), expected);
        }
    }

    #[tokio::test]
    async fn search_and_ndots_decide_the_order() {
        for (options, host, expected, is_found) in [
            ("", "db", "db.a.test db.b.test", true),
            ("", "db.b.test", "db.b.test", true),
            ("ndots:5", "db.b.test", "db.b.test.a.test db.b.test.b.test db.b.test", true),
            ("ndots:5", "db.", "db", false),
            ("", "x.y", "x.y x.y.a.test x.y.b.test", false),
        ] {
            let (server, asked) = nameserver().await;
            let conf = format!("nonsense\nsearch a.test b.test.\noptions {options}\n");
            let found = resolver(&conf, &[server]).look_up(host).await;
            let missing = Failure::NoSuchHost(host.into());
            assert_eq!(found, if is_found { Ok(vec![FOUND.into()]) } else { Err(missing) });
            assert_eq!(asked.lock().unwrap().join(" "), expected);
        }
    }

    #[tokio::test]
    async fn a_silent_server_is_waited_for_once() {
        let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let servers = [silent.local_addr().unwrap(), nameserver().await.0];
        let found =
            resolver("search a.test b.test\noptions timeout:1", &servers).look_up("db").await;
        assert_eq!(found, Ok(vec![FOUND.into()]));
        assert_eq!(std::iter::from_fn(|| silent.try_recv(&mut [0; 512]).ok()).count(), 2);
    }

    #[tokio::test]
    async fn silence_under_one_domain_does_not_end_the_search() {
        let (server, asked) = nameserver().await;
        let conf = "search silent.test old.test\noptions ndots:5 timeout:1";
        assert_eq!(resolver(conf, &[server]).look_up("db.b.test").await, Ok(vec![FOUND.into()]));
        assert_eq!(asked.lock().unwrap().iter().filter(|it| it.ends_with("old.test")).count(), 1);
    }

    #[test]
    fn a_link_local_server_keeps_its_interface() {
        let Resolver { servers, .. } = Resolver::new(b"", b"nameserver fe80::1%7");
        assert_eq!(servers, ["[fe80::1%7]:53".parse().unwrap()]);
    }

    #[tokio::test]
    async fn a_failing_server_is_no_proof_that_a_name_is_unknown() {
        let (servers, conf) = ([nameserver().await.0], "search broken.test b.test");
        assert!(resolver(conf, &servers).look_up("db").await.is_ok());
        assert!(resolver(conf, &servers).look_up("other").await.unwrap_err().is_temporary());
    }
}
