//! Makes a CRD with a random pattern, to compare our reading of Go's syntax with Go's own.

use fastrand::Rng;
use serde_json::json;

use super::edits::Edited;
use super::originals::small_crd;

/// The pieces of a pattern, with spaces between them.
const PIECES: &str = r"
    a b z 1 é - . ^ $ | * + ? ( ) (a) (?: (?i) (?i: (?-) (?P<n> (?<n> (?= (?# [ ] [^ [a-z] [z-a]
    [a-] [\d-z] [a-\d] [:alpha:] [[:alpha:]] [[:word:] [[:name:]] && -- ~~ { } {2} {2,} {,2} {2,1}
    {01} {0} {40} {1001} \ \d \D \w \S \b \B \A \z \Z \h \- \< \_ \/ \1 \8 \01 \141 \x61 \x6 \x{e9}
    \x{3000} \x{110000} \u0061 \pL \PL \pX \p{Greek} \p{^Lu} \p{Alpha} \Q \E \t";
const DEFAULTS: [&str; 10] = ["", "a", "aa", "A", "b1", "é", "-", "a b", "<&", "{,2}"];

pub fn crd(seed: u64) -> Edited {
    let random = &mut Rng::with_seed(seed);
    let pieces: Vec<&str> = PIECES.split_whitespace().collect();
    let pattern: String =
        (0..random.usize(1..=4)).map(|_| *random.choice(&pieces).unwrap()).collect();
    let mut field = json!({"type": "string", "pattern": pattern});
    if random.bool() {
        field["default"] = json!(random.choice(DEFAULTS));
    }
    let description = format!("seed {seed}: {field}");
    let object = small_crd(json!({"type": "object", "properties": {"spec": field}}));
    Edited { object, part: "patterns".into(), description }
}
