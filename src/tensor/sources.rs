//! The memory that a lazy value reads.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

/// Those of lazy operands are shared and not copied, so that each slice of a long join costs no more than a short one's.
pub struct Sources {
    /// Addresses, in order and apart.
    stored: Vec<Range<usize>>,
    lazy: Vec<Arc<Self>>,
    pub has_files: bool,
}

impl Sources {
    pub fn new(mut stored: Vec<Range<usize>>, mut lazy: Vec<Arc<Self>>, has_files: bool) -> Self {
        stored.retain(|range| !range.is_empty());
        stored.sort_unstable_by_key(|range| range.start);
        stored.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        lazy.sort_unstable_by_key(Arc::as_ptr);
        lazy.dedup_by_key(|sources| Arc::as_ptr(sources));
        Self { stored, lazy, has_files }
    }

    /// Some memory that is read, and has one of these addresses.
    pub fn overlapping(&self, addresses: &Range<usize>) -> Option<Range<usize>> {
        let (mut left, mut seen, mut next) = (Vec::new(), HashSet::new(), Some(self));
        while let Some(Self { stored, lazy, .. }) = next {
            let nearest = stored.get(stored.partition_point(|range| range.end <= addresses.start));
            if nearest.is_some_and(|range| range.start < addresses.end) {
                return nearest.cloned();
            }
            left.extend(lazy.iter().filter(|sources| seen.insert(Arc::as_ptr(sources))).map(|sources| &**sources));
            next = left.pop();
        }
        None
    }
}
