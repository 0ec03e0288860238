//! How the static binary finds a host. Each run sees files of the test's own in `/etc`.

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::process::Command;

use super::{Daemon, gives_the_demo};
use crate::harness::{host_address, push_bundle, registry, unique, variable};
use crate::support::{Run, Scratch, fixture};

struct Machine {
    etc: Scratch,
    repository: String,
}

impl Machine {
    fn new(resolv_conf: &str) -> Self {
        let (etc, repository) = (Scratch::demo(), unique("names"));
        push_bundle(&fixture("demo"), &repository);
        etc.write("nsswitch.conf", "passwd: systemd files\nhosts: files myhostname dns\n");
        etc.write("hosts", format!("{} listed.test\n", host_address()));
        etc.write("resolv.conf", resolv_conf);
        Self { etc, repository }
    }

    fn shell(&self, line: &str) -> Command {
        let mounts =
            "for file in hosts nsswitch.conf resolv.conf; do mount --bind $file /etc/$file; done";
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", &format!("{mounts}; exec env -i {line}")]);
        command.current_dir(self.etc.path());
        command
    }

    /// Without `HOME`, so that the user is looked up too.
    fn unpack_from(&self, name: &str) -> Command {
        let (binary, host) = (variable("UNPACKER_BIN"), registry().replace(&host_address(), name));
        let image = format!("{host}/{}:v1", self.repository);
        self.shell(&format!("{binary} unpack {image} --plain-http {host} -o=json --timeout=30s"))
    }
}

/// dnsmasq. The reply for `long.b.test` fits in no datagram.
fn nameserver(address: &str) -> Daemon {
    let mut command = Command::new("dnsmasq");
    command.args(["--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts", "--local=/#/"]);
    command.args([
        "--bind-interfaces",
        "--listen-address",
        address,
        "--cname=alias.b.test,registry.b.test",
    ]);
    command.arg(format!("--host-record=registry.b.test,{}", host_address()));
    command.args((1..100).map(|last| format!("--host-record=long.b.test,127.0.1.{last}")));
    Daemon::start(&mut command, tempfile::tempdir().unwrap(), &format!("{address}:53"))
}

#[test]
#[ignore = "needs the TESTBED, dnsmasq and libnss-myhostname"]
fn names_are_found_without_the_hosts_modules() {
    let _server = nameserver("127.0.53.1");
    let machine = Machine::new("nameserver 127.0.53.1\nsearch a.test b.test\noptions ndots:5\n");
    // Only the module knows this name, so it is there to be loaded.
    machine.shell("getent hosts registry.localhost").run().exits(0);
    for name in ["registry.localhost", "listed.test", "registry", "alias.b.test", "long.b.test"] {
        gives_the_demo(&mut machine.unpack_from(name));
    }
    machine.unpack_from("absent.test").run().exits(5).says("DNS knows no host named absent.test");
}

#[test]
#[ignore = "needs the TESTBED and dnsmasq"]
fn an_empty_resolv_conf_and_a_timeout_of_zero_work_as_for_glibc() {
    let _server = nameserver("127.0.0.1");
    for resolv_conf in ["", "nameserver 127.0.0.1\noptions timeout:0\n"] {
        gives_the_demo(&mut Machine::new(resolv_conf).unpack_from("registry.b.test"));
    }
}

#[test]
#[ignore = "needs the TESTBED and dnsmasq"]
fn a_silent_nameserver_gives_way_to_the_next() {
    let (_silent, _working) = (UdpSocket::bind("127.0.53.2:53").unwrap(), nameserver("127.0.53.3"));
    let machine =
        Machine::new("nameserver 127.0.53.2\nnameserver 127.0.53.3\nsearch a.test b.test\n");
    gives_the_demo(&mut machine.unpack_from("registry"));
}

/// Gives its URL. It refuses every request, so a pull works only if it goes round.
fn refusing_proxy() -> String {
    let listener = TcpListener::bind((host_address(), 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            if stream.read(&mut [0; 4096]).is_ok() {
                let _ = stream.write_all(b"HTTP/1.1 403 No\r\nconnection: close\r\n\r\n");
            }
        }
    });
    url
}

#[test]
#[ignore = "needs the TESTBED and skopeo"]
fn no_proxy_exempts_the_hosts_that_it_does_for_skopeo() {
    let (machine, proxy, address) = (Machine::new(""), refusing_proxy(), host_address());
    machine
        .etc
        .write("hosts", format!("{address} listed.test a.listed.test\n127.0.0.1 localhost\n"));
    let port = registry().rsplit_once(':').unwrap().1.to_owned();
    let mut entries = vec![format!("{address}/24"), "*".into(), String::new()];
    for host in ["listed.test", ".listed.test", "*.listed.test", "*listed.test", "TEST", &address] {
        entries.extend([host.to_owned(), format!("{host}:{port}"), format!("{host}:1")]);
    }
    for entry in entries {
        for name in ["listed.test", "a.listed.test", "localhost", "127.0.0.1", &address] {
            let (host, path) = (format!("{name}:{port}"), variable("PATH"));
            let image = format!("{host}/{}:v1", machine.repository);
            let variables =
                format!("HTTP_PROXY={proxy} HTTPS_PROXY={proxy} NO_PROXY='{entry}' PATH='{path}'");
            let [theirs, ours] = [
                format!("skopeo-1.22 inspect --raw --tls-verify=false docker://{image}"),
                format!("{} validate {image} --plain-http {host}", variable("UNPACKER_BIN")),
            ]
            .map(|line| machine.shell(&format!("{variables} {line}")).run());
            assert_eq!(
                ours.code == Some(0),
                theirs.code == Some(0),
                "{entry} {name}\n{ours:?}\n{theirs:?}"
            );
        }
    }
}
