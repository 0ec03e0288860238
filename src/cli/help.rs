//! What the program says of itself, in `--help` and on its man page.

use clap::Command;

const ABOUT: &str = "Unpacks OLM operator bundles into ConfigMaps";
const DESCRIPTION: &str = "\
A bundle is a container image that holds the manifests of one version of a Kubernetes operator. \
The Operator Lifecycle Manager (OLM) installs an operator from a ConfigMap with those manifests. \
This program pulls a bundle, checks it and writes that ConfigMap, from a Job, an init container or \
your shell. It can also find a package's bundles in a catalog, and have OLM install the operator.";

/// clap lists all commands under one heading.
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

pub fn describe(program: Command) -> Command {
    let styles = program.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (task, names) in TASKS {
        template += &format!("\n{heading}{task}:{heading:#}\n");
        for command in names.iter().filter_map(|name| program.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().cloned());
            let about = about.unwrap_or_default();
            template += &format!("  {literal}{name:13}{literal:#}{about}\n");
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    program.about(ABOUT).long_about(DESCRIPTION).after_help(EXAMPLES).help_template(template)
}
