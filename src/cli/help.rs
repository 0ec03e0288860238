//! What the program says of itself, in `-h`, in `--help` and on its man page.

use clap::{Arg, Command};

const ABOUT: &str = "Unpacks OLM operator bundles into ConfigMaps";
const DESCRIPTION: &str = "\
A bundle is a container image that holds the manifests of one version of a Kubernetes operator. \
The Operator Lifecycle Manager (OLM) installs an operator from a ConfigMap with those manifests. \
This program pulls a bundle, checks it and writes that ConfigMap, from a Job, an init container or \
your shell. It can also find a package's bundles in a catalog, and have OLM install the operator.";

/// The commands, grouped by task. clap itself would list them all under one heading.
const TASKS: [(&str, &[&str]); 5] = [
    ("Commands to unpack a bundle", &["unpack", "launch", "alpha"]),
    ("Commands to check a bundle", &["validate", "inspect", "diff"]),
    ("Commands to find bundles", &["catalog", "images"]),
    ("Commands to run an operator", &["install", "verify", "uninstall", "render"]),
    ("Commands for your shell", &["completions", "man"]),
];

const EXAMPLES: &str = "\
Examples:
  bundle-unpacker validate ./bundle
  bundle-unpacker unpack quay.io/example/bundle:v1 --install-plan install-x7k2p -n operators

Exit codes:
  0 done          3 invalid bundle, catalog or image   6 the cluster refused
  1 unforeseen    4 too large                          7 the operator did not come up
  2 wrong usage   5 the source cannot be had           8 diff found what --fail-on names
                                                       75 temporary: try again";

/// `-h` shows a command's own options, and only these of the options that stand under a heading.
const COMMON_OPTIONS: [&str; 5] = ["namespace", "catalog", "split", "timeout", "verbose"];
const MORE_HELP: &str = "--help has all the options, their variables and more examples.";

pub fn describe(program: Command) -> Command {
    let styles = program.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (task, names) in TASKS {
        let commands: Vec<_> = names
            .iter()
            .filter_map(|name| program.find_subcommand(name))
            .filter(|command| !command.is_hide_set())
            .collect();
        if !commands.is_empty() {
            template += &format!("\n{heading}{task}:{heading:#}\n");
        }
        for command in commands {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            template += &format!("  {literal}{name:13}{literal:#}{about}\n");
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    program.about(ABOUT).long_about(DESCRIPTION).after_help(EXAMPLES).help_template(template)
}

/// Makes the help fit one screen, for `-h`.
pub fn shorten(command: Command) -> Command {
    let mut after_help = String::new();
    if let Some(examples) = command.get_after_help()
        && let Some(first) = examples.to_string().split("\n\n").next()
    {
        after_help = format!("{first}\n\n");
    }
    command.after_help(after_help + MORE_HELP).mut_args(shorten_option).mut_subcommands(shorten)
}

fn shorten_option(option: Arg) -> Arg {
    let is_rare =
        option.get_help_heading().is_some() && !COMMON_OPTIONS.contains(&option.get_id().as_str());
    let is_hidden = is_rare || option.is_hide_short_help_set();
    option.hide_short_help(is_hidden).hide_env(true).help_heading(None)
}
