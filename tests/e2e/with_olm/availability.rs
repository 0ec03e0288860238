//! Watches an operator's pods, to show that one of them is ready at every moment.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc::channel;
use std::thread::JoinHandle;

use crate::harness::Namespace;
use crate::install::demo::Demo;

/// Sees every change to the pods, since it follows a watch and does not poll.
pub struct Availability {
    kubectl: Child,
    /// Gives the events, and whether one of them left no ready pod.
    reader: Option<JoinHandle<(Vec<String>, bool)>>,
}

impl Availability {
    /// Returns once it has seen a ready pod.
    pub fn watch(namespace: &Namespace, demo: &Demo) -> Self {
        let format = r#"jsonpath={.type}|{.object.metadata.name}|{.object.metadata.deletionTimestamp}|{.object.status.conditions[?(@.type=="Ready")].status}{"\n"}"#;
        let selector = format!("app={}", demo.name);
        let mut kubectl = namespace
            .kubectl([
                "get",
                "pods",
                "--watch",
                "--output-watch-events",
                "-l",
                &selector,
                "-o",
                format,
            ])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(kubectl.stdout.take().unwrap()).lines();
        let (on_ready, first_ready) = channel();

        let reader = std::thread::spawn(move || {
            let (mut events, mut ready) = (Vec::new(), BTreeSet::new());
            let (mut was_up, mut was_down) = (false, false);
            for line in lines.map(Result::unwrap) {
                match line.split('|').collect::<Vec<_>>()[..] {
                    ["ADDED" | "MODIFIED", pod, "", "True"] => ready.insert(pod.to_owned()),
                    [_, pod, ..] => ready.remove(pod),
                    _ => false,
                };
                if !was_up && !ready.is_empty() {
                    was_up = true;
                    on_ready.send(()).unwrap();
                }
                was_down |= was_up && ready.is_empty();
                events.push(line);
            }
            (events, was_down)
        });
        first_ready.recv().unwrap();
        Self { kubectl, reader: Some(reader) }
    }

    #[track_caller]
    pub fn assert_no_outage(self) {
        let (events, was_down) = self.stop();
        assert!(!was_down, "at one time no pod was ready: {events:#?}");
    }

    #[track_caller]
    pub fn assert_outage(self) {
        let (events, was_down) = self.stop();
        assert!(was_down, "a pod was always ready: {events:#?}");
    }

    #[track_caller]
    fn stop(mut self) -> (Vec<String>, bool) {
        assert_eq!(self.kubectl.try_wait().unwrap(), None, "the watch has ended early");
        self.kubectl.kill().unwrap();
        self.reader.take().unwrap().join().unwrap()
    }
}

impl Drop for Availability {
    fn drop(&mut self) {
        let _ = self.kubectl.kill();
        let _ = self.kubectl.wait();
    }
}
