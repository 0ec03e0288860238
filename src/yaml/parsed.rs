//! How much of a document a caller asks for, and what it gets.

use super::node::Node;

/// How much of a document to keep in memory. All of the document is checked either way.
#[derive(Clone, Copy)]
pub enum Detail {
    /// Keeps enough to name an object. Lists and maps below the second level come back empty.
    Outline,
    /// The value of a key for which the function returns false may come back empty.
    Wanted(fn(&str) -> bool),
    /// The function takes a key and the depth of its map. Where it returns true, a string may come
    /// back cut to its first line.
    Abridged(fn(&str, usize) -> bool),
    Whole,
}

impl Detail {
    pub(super) const OUTLINE_LEVELS: usize = 2;

    /// The number of levels of lists and maps that are kept.
    pub(super) fn levels(self) -> usize {
        match self {
            Self::Outline => Self::OUTLINE_LEVELS,
            _ => usize::MAX,
        }
    }

    pub(super) fn wants(self, key: &str) -> bool {
        match self {
            Self::Wanted(is_wanted) => is_wanted(key),
            _ => true,
        }
    }

    pub(super) fn abridges(self, key: &str, depth: usize) -> bool {
        match self {
            Self::Abridged(is_abridged) => is_abridged(key, depth),
            _ => false,
        }
    }
}

#[derive(Debug)]
pub struct Parsed<'a> {
    pub root: Node<'a>,
    /// Each key that repeats an earlier key of its map, with its offset.
    pub duplicates: Vec<(String, usize)>,
    /// The offset of an infinity or a NaN. JSON cannot hold those, so OLM refuses them.
    pub not_finite: Option<usize>,
    /// Whether Go might read another value from the document than we do.
    pub in_doubt: bool,
    /// The number of values that were kept, plus those that aliases add.
    pub values: usize,
    /// The size in JSON of the text that [`Detail::Abridged`] left out.
    pub abridged_bytes: usize,
}
