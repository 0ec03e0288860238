//! Spreads work on a bundle's files over the cores.

use std::cmp::Reverse;
use std::convert::Infallible;
use std::sync::{LazyLock, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Each may hold one document's values or a compressor, so this bounds the memory on any number of cores.
const MAX_THREADS: usize = 4;

/// The results come in the order of `items`. `size` tells how long one will take.
pub fn map<'a, T: Sync, R: Send + Sync>(
    items: &'a [T],
    size: fn(&T) -> usize,
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let Ok(results) = try_map(items, size, |item| Ok::<_, Infallible>(work(item)));
    results
}

/// After a failure, it starts on no other item.
pub fn try_map<'a, T: Sync, R: Send + Sync, E: Send + Sync>(
    items: &'a [T],
    size: fn(&T) -> usize,
    work: impl Fn(&'a T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let results = Vec::from_iter(items.iter().map(|_| OnceLock::new()));
    while_each(items.iter().map(size).collect(), &|index| {
        let pair = items.get(index).zip(results.get(index));
        pair.is_some_and(|(item, result)| result.get_or_init(|| work(item)).is_ok())
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// It is not generic, since each use of a parallel iterator adds to the program's size.
fn while_each(sizes: Vec<usize>, work: &(dyn Fn(usize) -> bool + Sync)) {
    // The largest first, so that no core is left alone with one at the end.
    let mut indexes = Vec::from_iter(0..sizes.len());
    indexes.sort_by_key(|&index| Reverse(sizes.get(index)));
    on_few(|| indexes.into_iter().par_bridge().all(work));
}

/// Runs `work` with no more threads for rayon than memory allows.
pub fn on_few<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| ThreadPoolBuilder::new().num_threads(MAX_THREADS).build().ok());
    match (rayon::current_num_threads() > MAX_THREADS).then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn each_item_has_its_result_in_its_own_place() {
        let items = Vec::from_iter(0..1000);
        assert_eq!(map(&items, |it| it * 7 % 100, |it| *it), items);
    }

    #[test]
    fn a_failure_is_given_and_ends_the_work() {
        let (items, started) = (Vec::from_iter(0..1000), AtomicUsize::new(0));
        let fail = |_| Err::<(), _>(started.fetch_add(1, Relaxed));
        assert!(try_map(&items, |it| *it, fail).is_err());
        assert!(started.into_inner() <= MAX_THREADS);
    }
}
