//! The rules for a CSV's version, and for the older versions that it replaces or skips.

use semver::Version;

use super::field::Field;
use crate::bundle::Code;
use crate::names::MAX_SUBDOMAIN_LENGTH;
use crate::olm::{Range, parse_version};

pub fn check(csv: Field<'_>) {
    let name = csv.path("metadata/name").text();
    let version = csv.path("spec/version");
    check_version(version, name);
    check_older_csvs(csv.get("spec"), name);
    check_skip_range(csv.path("metadata/annotations").get("olm.skipRange"), version.text());
}

fn check_version(field: Field<'_>, csv_name: &str) {
    field
        .with_code(Code::BlankField)
        .with_remedy("add it; OLM takes the version for 0.0.0")
        .required();

    let field = field.with_code(Code::VersionMismatch);
    if let Some(version) = parse_version(field.text())
        && let Some(version_in_name) = version_in_name(csv_name)
        && numbers(&version) != numbers(&version_in_name)
    {
        field.report(format_args!(
            "the version is {:.60}, but the CSV's name is {csv_name:.63}",
            field.text()
        ));
    }
}

fn numbers(version: &Version) -> (u64, u64, u64) {
    (version.major, version.minor, version.patch)
}

/// Finds a version with three numbers at the end of a name such as `etcd.v0.9.4`.
fn version_in_name(name: &str) -> Option<Version> {
    if name.len() > MAX_SUBDOMAIN_LENGTH {
        return None;
    }
    for (separator, _) in name.match_indices(['.', '-']) {
        let rest = name.get(separator + 1..)?;
        if rest.matches('.').count() >= 2
            && let Some(version) = parse_version(rest)
        {
            return Some(version);
        }
    }
    None
}

fn check_older_csvs(spec: Field<'_>, csv_name: &str) {
    let own = version_in_name(csv_name).or_else(|| parse_version(spec.get("version").text()));
    for older in spec.get("skips").items().chain(spec.get_each(&["replaces"])) {
        let name = older.text();
        if older.has_content() && name == csv_name {
            older
                .with_code(Code::ReplacesItself)
                .report(format_args!("{older} names this very CSV"));
        // Only the numbers count, because a rebuild such as 1.0.0-1 often replaces 1.0.0.
        } else if let Some((named, own)) = version_in_name(name).zip(own.as_ref())
            && numbers(&named) > numbers(own)
        {
            older.with_code(Code::ReplacesLaterVersion).report(format_args!(
                "{older} names {name:.63}, which is later than this version, {own}"
            ));
        }
    }
}

fn check_skip_range(annotation: Field<'_>, version: &str) {
    let text = annotation.with_code(Code::InvalidSkipRange).text();
    if text.is_empty() {
        return;
    }
    let Some(range) = Range::parse(text) else {
        let message =
            format_args!("OLM cannot read the range \"{text:.60}\", and skips no version");
        return annotation.with_code(Code::InvalidSkipRange).report(message);
    };
    if let Some(own) = parse_version(version)
        && let Some(later) = range.some_release_after(&own)
    {
        annotation
            .with_code(Code::ReplacesLaterVersion)
            .with_remedy("end the range at this version, as in \">=1.0.0 <1.2.0\" for 1.2.0")
            .report(format_args!(
                "the range holds {later}, which is later than this version, {own:.60}"
            ));
    }
}
