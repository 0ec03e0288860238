//! Copies a tree with other keys.

use super::node::{Member, Node, Value};

/// Gives a member's other name, if it is to have one, and its offset. `None` drops it.
pub type Rekey<'f> = dyn FnMut(&Member<'_>) -> Option<(Option<&'static str>, usize)> + 'f;

impl Node<'_> {
    /// A copy with other keys.
    pub fn rekeyed(&self, rekey: &mut Rekey<'_>) -> Self {
        let value = match &self.value {
            Value::List(all) => Value::List(all.iter().map(|it| it.rekeyed(rekey)).collect()),
            Value::Map(all) => {
                let kept = all.iter().filter_map(|member| {
                    let (name, at) = rekey(member)?;
                    let key = name.map_or_else(|| member.key.clone(), Into::into);
                    Some(Member { key, at, node: member.node.rekeyed(rekey) })
                });
                Value::Map(kept.collect())
            }
            scalar => scalar.clone(),
        };
        Self { at: self.at, value }
    }
}
