//! Spreads work on a bundle's files over the cores.

use std::cmp::Reverse;
use std::convert::Infallible;
use std::sync::{LazyLock, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Each thread may hold a parsed document or a compressor. This bounds the memory on a large
/// machine.
const MAX_THREADS: usize = 4;

/// The results are in the order of `items`. `size` estimates how long an item will take.
pub fn map<'a, T: Sync, R: Send + Sync>(
    items: &'a [T],
    size: fn(&T) -> usize,
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let Ok(results) = try_map(items, size, |item| Ok::<_, Infallible>(work(item)));
    results
}

/// Like [`map`], but no further item is started after a failure.
pub fn try_map<'a, T: Sync, R: Send + Sync, E: Send + Sync>(
    items: &'a [T],
    size: fn(&T) -> usize,
    work: impl Fn(&'a T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let results: Vec<OnceLock<Result<R, E>>> = items.iter().map(|_| OnceLock::new()).collect();
    let sizes: Vec<usize> = items.iter().map(size).collect();
    run_until_failure(&sizes, &|index| {
        let Some((item, result)) = items.get(index).zip(results.get(index)) else {
            return false;
        };
        result.get_or_init(|| work(item)).is_ok()
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Calls `work` with each index of `sizes`, until it returns false. This function is not generic,
/// because each use of a parallel iterator adds to the program's size.
fn run_until_failure(sizes: &[usize], work: &(dyn Fn(usize) -> bool + Sync)) {
    // The largest items start first, so that the other cores do not wait for one at the end.
    let mut indexes: Vec<usize> = (0..sizes.len()).collect();
    indexes.sort_by_key(|&index| Reverse(sizes.get(index)));
    with_bounded_pool(|| indexes.into_iter().par_bridge().all(work));
}

/// Runs `work` so that its parallel iterators use at most [`MAX_THREADS`] threads.
pub fn with_bounded_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| ThreadPoolBuilder::new().num_threads(MAX_THREADS).build().ok());

    if rayon::current_num_threads() > MAX_THREADS
        && let Some(pool) = POOL.as_ref()
    {
        return pool.install(work);
    }
    work()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn each_item_has_its_result_in_its_own_place() {
        let items: Vec<usize> = (0..1000).collect();
        assert_eq!(map(&items, |item| item * 7 % 100, |item| *item), items);
    }

    #[test]
    fn a_failure_is_given_and_ends_the_work() {
        let items: Vec<usize> = (0..1000).collect();
        let started = AtomicUsize::new(0);
        let fail = |_| Err::<(), _>(started.fetch_add(1, Relaxed));
        assert!(try_map(&items, |item| *item, fail).is_err());
        assert!(started.into_inner() <= MAX_THREADS);
    }
}
