//! The rules for a container's probes and lifecycle hooks.

use super::field::Field;
use super::network::check_target_port;
use crate::bundle::Code;
use crate::names::Rule;

pub const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];

const HEADER_NAME: Rule = Rule {
    holds: |text| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
    words: "letters, digits and '-'",
};

pub fn check(container: Field<'_>, grace_period_seconds: i64) {
    for probe in container.get_each(&PROBES) {
        check_probe(probe, container);
    }
    for hook in container.get("lifecycle").get_each(&["postStart", "preStop"]) {
        hook.has_exactly_one_of(&["exec", "httpGet", "tcpSocket", "sleep"]);
        check_action(hook, &["httpGet", "tcpSocket"]);
        hook.path("sleep/seconds")
            .with_remedy("a hook may sleep for at most the pod's terminationGracePeriodSeconds")
            .within(0..=grace_period_seconds);
    }
}

fn check_probe(probe: Field<'_>, container: Field<'_>) {
    probe.has_exactly_one_of(&["httpGet", "tcpSocket", "exec", "grpc"]);
    check_action(probe, &["httpGet", "tcpSocket", "grpc"]);
    for handler in probe.get_each(&["httpGet", "tcpSocket"]) {
        let port = handler.get("port");
        if let Some(name) = port.if_string()
            && !container.get("ports").items().any(|declared| declared.get("name").text() == name)
        {
            port.with_code(Code::UnknownPort)
                .report(format_args!("the container has no port named {name:.15}"));
        }
    }

    for key in ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "failureThreshold"] {
        probe.get(key).at_least(0);
    }
    let threshold = probe.get("successThreshold").at_least(0);
    let grace_period = probe.get("terminationGracePeriodSeconds");
    if probe.key == "readinessProbe" {
        grace_period.only_for("a probe that stops the container");
    } else {
        grace_period.at_least(1);
        if threshold.integer().is_some_and(|count| count > 1) {
            threshold.must_be("1");
        }
    }
}

/// `with_ports` are the kinds of action that this probe or hook may send to a port.
fn check_action<'a>(action: Field<'a>, with_ports: &[&'a str]) {
    for handler in action.get_each(with_ports) {
        check_target_port(handler.get("port").required());
    }
    for exec in action.get_each(&["exec"]) {
        exec.get("command").required();
    }
    action.path("httpGet/scheme").one_of(&["HTTP", "HTTPS"]);
    for header in action.path("httpGet/httpHeaders").items() {
        header.get("name").required().follows(HEADER_NAME);
    }
}
