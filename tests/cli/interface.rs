//! What scripts rely on: flags, exit codes and JSON. Prose is left out, since it may change.

use std::net::TcpListener;

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::{Ran, Run, Scratch, unpacker};

const DEMO: &str = "tests/fixtures/demo";
/// Commands that `--help` does not list, and that Jobs call all the same.
const HIDDEN: [&str; 1] = ["copy-self"];

fn run(line: &str) -> Ran {
    unpacker().args(line.split_whitespace()).run()
}

/// The name of each entry in a list of commands. Lines that go on from the last are indented more.
fn subcommands(help: &str) -> Vec<&str> {
    let lists = help.split("\n\n").filter(|section| section.starts_with("Commands"));
    let lines = lists.flat_map(|list| list.lines().skip(1));
    let names = lines.filter_map(|line| line[2..].split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).collect()
}

/// `command` and every command under it, each with its long help.
fn tree(command: &str) -> Vec<(String, String)> {
    let help = run(&format!("{command} --help")).exits(0).stdout;
    let below =
        subcommands(&help).into_iter().flat_map(|name| tree(format!("{command} {name}").trim()));
    std::iter::once((command.to_owned(), help.clone())).chain(below).collect()
}

/// One line for each argument: its names and value, then its variable, default and choices.
fn arguments(help: &str) -> Vec<String> {
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in help.lines().take_while(|line| !line.starts_with("Example")) {
        let text = line.trim_start();
        if matches!(line.len() - text.len(), 2 | 6) && text.starts_with(['-', '<', '[']) {
            let (names, prose) = text.split_once("  ").unwrap_or((text, ""));
            entries.push((names, prose.to_owned()));
        } else if let Some((_, prose)) = entries.last_mut() {
            *prose += &format!(" {text}");
        }
    }
    let describe = |(names, prose): (&str, String)| {
        let notes =
            prose.split('[').skip(1).filter_map(|note| note.split_once(']')?.0.split_once(": "));
        // A default of several words describes a value and is not one.
        let facts = notes.filter(|(kind, value)| *kind != "default" || !value.contains(' '));
        let mut line = names.to_owned();
        for (kind, value) in facts {
            line += &format!(" [{kind}: {value}]");
        }
        // Choices that have a description are listed as `- name: description`.
        if let Some((_, list)) = prose.split_once("Possible values:") {
            let choices = list.split(" - ").skip(1).filter_map(|entry| entry.split(':').next());
            line += &format!(" [possible values: {}]", choices.collect::<Vec<_>>().join(", "));
        }
        line
    };
    entries.into_iter().map(describe).collect()
}

#[test]
fn flags() {
    let commands: Vec<_> = std::iter::once("").chain(HIDDEN).flat_map(tree).collect();
    let global = arguments(&commands[0].1);
    let mut text = String::new();
    for (command, help) in &commands {
        text += format!("bundle-unpacker {command}").trim();
        let mut own = arguments(help);
        own.retain(|argument| command.is_empty() || !global.contains(argument));
        own.sort();
        text.extend(own.iter().map(|argument| format!("\n  {argument}")));
        text += "\n\n";
    }
    assert_snapshot!(text);
}

#[test]
fn each_command_has_an_example_of_itself() {
    for (command, help) in tree("").iter().filter(|(_, help)| subcommands(help).is_empty()) {
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!(" {command}")), "`{command}` has no example:\n{help}");
    }
}

#[test]
fn the_short_help_of_each_command_fits_one_screen() {
    for (command, _) in tree("") {
        let help = run(&format!("{command} -h")).exits(0).stdout;
        assert!(help.lines().count() <= 40, "{help}");
    }
}

#[test]
fn exit_codes() {
    let broken = Scratch::demo();
    broken.write("manifests/broken.yaml", "a: [");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = listener.local_addr().unwrap();
    // 7 takes a cluster with OLM, so the end-to-end tests have it.
    let cases = [
        ("done", format!("unpack {DEMO}")),
        ("unforeseen", "man --output-dir Cargo.toml/man".into()),
        ("wrong usage", "unpack --no-such-flag".into()),
        ("invalid", format!("unpack {}", broken.path().display())),
        ("too large", format!("unpack {DEMO} --max-size 100")),
        ("not found", "unpack ./nowhere".into()),
        ("no cluster", format!("unpack {DEMO} --configmap demo")),
        ("temporary", format!("unpack {silent}/demo:v1 --plain-http {silent} --timeout 1s")),
    ];
    let ends = cases.map(|(case, line)| format!("{} {case}", run(&line).code.unwrap()));
    assert_snapshot!(ends.join("\n"));
}

/// `value` with nothing but the type of all that lies under the keys `free`.
fn masked(mut value: Value, free: &[&str]) -> String {
    fn mask(value: &mut Value, free: &[&str], is_free: bool) {
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| {
                mask(field, free, is_free || free.contains(&key.as_str()))
            }),
            Value::Array(items) => items.iter_mut().for_each(|item| mask(item, free, is_free)),
            Value::String(_) if is_free => *value = "(string)".into(),
            Value::Number(_) if is_free => *value = "(number)".into(),
            _ => {}
        }
    }
    mask(&mut value, free, false);
    format!("{value:#}")
}

#[test]
fn validate_json() {
    let broken = Scratch::demo();
    broken.write("manifests/nameless.yaml", "apiVersion: v1\nkind: Service\nmetadata: {}\n");
    let ran = run(&format!("validate -o json {DEMO} {} ./nowhere", broken.path().display()));
    assert_snapshot!(masked(
        ran.exits(5).json(),
        &["source", "message", "help", "remedy", "bytes"]
    ));
}

#[test]
fn inspect_json() {
    let ran = run(&format!("inspect -o json -n operators {DEMO}"));
    assert_snapshot!(masked(ran.exits(0).json(), &["bytes", "keys"]));
}

#[test]
fn unpack_json() {
    let flags = "-n operators --install-plan plan --install-plan-uid 1234 --dry-run";
    let ran = run(&format!("unpack -o json {DEMO} {flags} --configmap demo"));
    assert_snapshot!(masked(ran.exits(0).json(), &["binaryData"]));
}

#[test]
fn json_log() {
    let warned = Scratch::demo();
    warned.write("manifests/kindless.yaml", "a: b\n");
    let done = run(&format!("unpack --log-format json {}", warned.path().display())).exits(0);
    let failed = run("unpack --log-format json ./nowhere").exits(5);
    let lines = done.stderr.lines().chain(failed.stderr.lines());
    let records = lines.map(|line| serde_json::from_str::<Value>(line).expect(line)).collect();
    assert_snapshot!(masked(records, &["time", "source", "message", "help"]));
}

#[test]
fn the_version_names_the_package() {
    run("--version").exits(0).prints(concat!("bundle-unpacker ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_the_flags_of_a_command() {
    let script = run("completions bash").exits(0).stdout
        + "COMP_WORDS=(bundle-unpacker validate --st) COMP_CWORD=2
        $(complete -p bundle-unpacker | grep -o '_bundle[a-z_-]*') bundle-unpacker --st validate
        echo \"${COMPREPLY[@]}\"";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    assert_eq!(
        std::process::Command::new("bash").arg(file.path()).run().exits(0).stdout,
        "--strict\n"
    );
}

/// clap would leave a command that belongs to no task out of `--help` without a word.
#[test]
fn help_lists_every_command_under_a_task() {
    let (help, script) = (run("--help").exits(0).stdout, run("completions fish").stdout);
    let offers = script.lines().filter(|line| line.contains("needs_command\" -f -a"));
    let mut all = offers.filter_map(|line| line.split('"').nth(3)).collect::<Vec<_>>();
    all.retain(|name| *name != "help" && !HIDDEN.contains(name));
    let mut listed = subcommands(&help);
    all.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, all);
    assert!(help.contains("Commands to check a bundle:\n  validate"), "{help}");
    run("man").prints(".SH DESCRIPTION\nA bundle is a container image");
}

#[test]
fn no_example_is_so_long_that_help_breaks_it() {
    for (command, help) in tree("") {
        let examples = help.split_once("\nExample").map_or("", |(_, it)| it);
        let lines = examples.lines().map(str::trim).collect::<Vec<_>>();
        for [before, line] in lines.array_windows() {
            let is_broken_off = before.contains("bundle-unpacker ")
                && !before.ends_with(['\\', '|'])
                && !(line.is_empty() || line.starts_with('#') || line.contains("bundle-unpacker "));
            assert!(!is_broken_off, "{command}: {line}");
        }
    }
}

#[test]
fn completions_and_man_pages_follow_the_flags() {
    for shell in ["bash", "fish", "zsh"] {
        run(&format!("completions {shell}")).exits(0).prints("install-plan-uid");
    }
    run("man").exits(0).prints(".TH bundle-unpacker 1").prints(".SH EXAMPLES\n.nf\n");
    run("man").prints("\n.SH EXIT STATUS\n");
    let folder = tempfile::tempdir().unwrap();
    unpacker().args(["man", "--output-dir"]).arg(folder.path()).run().exits(0);
    let page = std::fs::read_to_string(folder.path().join("bundle-unpacker-unpack.1")).unwrap();
    assert!(page.contains(r"install\-plan\-uid"), "{page}");
    for (path, page) in crate::support::files_in(folder.path()) {
        let page = String::from_utf8(page).unwrap();
        let about = page.split_once(r" \- ").unwrap().1.lines().next().unwrap();
        assert_eq!(page.matches(about).count(), 1, "{}", path.display());
    }
}
