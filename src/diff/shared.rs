//! A diff that announcements may add to while others read it.

use super::outcome::Diff;
use crate::event::lock;
use std::collections::HashSet;
use std::ffi::{CString, c_char};
use std::sync::{Mutex, MutexGuard};

pub struct SharedDiff {
    diff: Mutex<Diff>,
    lent: Mutex<HashSet<CString>>,
}

impl SharedDiff {
    pub fn new(diff: Diff) -> Self {
        Self { diff: Mutex::new(diff), lent: Mutex::default() }
    }

    pub fn lock(&self) -> MutexGuard<'_, Diff> {
        lock(&self.diff)
    }

    /// A C string that lives as long as this does.
    pub fn lend(&self, text: &str) -> *const c_char {
        let text = CString::new(text.replace('\0', "\\0")).unwrap_or_default();
        let mut lent = lock(&self.lent);
        if !lent.contains(&text) {
            lent.insert(text.clone());
        }
        lent.get(&text).expect("it was just added").as_ptr()
    }
}
