//! Whether an operator meets a requirement.

use super::requirement::{Predicate, Provisions};

/// What to assume of a CEL rule, since none is evaluated.
#[derive(Clone, Copy, PartialEq)]
enum AssumeCel {
    Passes,
    Fails,
}

impl AssumeCel {
    fn negated(self) -> Self {
        match self {
            Self::Passes => Self::Fails,
            Self::Fails => Self::Passes,
        }
    }
}

impl Predicate {
    /// Whether `provided` meets the predicate, whatever its CEL rules would evaluate to.
    pub fn surely_admits(&self, provided: &Provisions) -> bool {
        self.holds(provided, AssumeCel::Fails)
    }

    /// Whether `provided` may meet the predicate. Every CEL rule is assumed to allow it.
    pub fn admits(&self, provided: &Provisions) -> bool {
        self.holds(provided, AssumeCel::Passes)
    }

    fn holds(&self, provided: &Provisions, cel: AssumeCel) -> bool {
        match self {
            Self::Package(name, range) => {
                *name == provided.package && range.contains(&provided.version)
            }
            Self::Api(api) => provided.apis.binary_search(api).is_ok(),
            Self::Label(label) => provided.labels.contains(label),
            Self::All(parts) => parts.iter().all(|part| part.holds(provided, cel)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(provided, cel)),
            Self::Not(parts) => !parts.iter().any(|part| part.holds(provided, cel.negated())),
            Self::Cel(_) => cel == AssumeCel::Passes,
            Self::Unreadable(_) => false,
        }
    }

    pub fn has_cel_rule(&self) -> bool {
        self.leaves().iter().any(|leaf| matches!(leaf, Self::Cel(_)))
    }

    /// All the predicates within this one that are not `All`, `Any` or `Not`.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) | Self::Not(parts) => {
                parts.iter().flat_map(Self::leaves).collect()
            }
            leaf => vec![leaf],
        }
    }
}
