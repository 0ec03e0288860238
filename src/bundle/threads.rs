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
    while_each(largest_first(items.iter().map(size).collect()), &|index| {
        let pair = items.get(index).zip(results.get(index));
        pair.is_some_and(|(item, result)| result.get_or_init(|| work(item)).is_ok())
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// The indexes of `sizes`, in the order that leaves no core alone with a large one at the end.
pub fn largest_first(sizes: Vec<usize>) -> Vec<usize> {
    let mut indexes = Vec::from_iter(0..sizes.len());
    indexes.sort_by_key(|&index| Reverse(sizes.get(index)));
    indexes
}

/// It is not generic, since each use of a parallel iterator adds to the program's size.
fn while_each(indexes: Vec<usize>, work: &(dyn Fn(usize) -> bool + Sync)) {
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
