//! Exports of a lazy value that stands among a checkpoint's writable tensors. They are copies, so a write to one would
//! be lost. It is noticed, and the value refuses to be read without it.

use super::{Lender, Owner, Stage, Tensor, TensorRef};
use crate::error::{Result, ensure};
use crate::event::lock;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

pub struct Loans {
    name: String,
    /// Those that are still out, or were written.
    all: Mutex<Vec<Loan>>,
}

#[derive(Clone)]
struct Loan {
    /// Among the formula's.
    elements: Range<isize>,
    digest: u64,
    /// `None` once it has come back changed.
    copy: Option<TensorRef>,
}

/// What an export keeps alive.
struct Borrower {
    loans: Weak<Loans>,
    copy: TensorRef,
    digest: u64,
}

impl Loans {
    pub fn new(name: &str) -> Arc<Self> {
        Arc::new(Self { name: name.into(), all: Mutex::default() })
    }
}

impl Lender for Loans {
    fn lend(self: Arc<Self>, elements: Range<isize>, copy: TensorRef) -> TensorRef {
        let digest = digest(&copy);
        lock(&self.all).push(Loan { elements, digest, copy: Some(copy.clone()) });
        let borrower = Borrower { loans: Arc::downgrade(&self), copy: copy.clone(), digest };
        // SAFETY: the borrower keeps the copy.
        unsafe { copy.relocated(copy.memory.data, Owner::Shared(Arc::new(borrower))) }
    }

    fn check_unwritten(&self, read: Range<isize>, stage: &mut dyn Stage) -> Result<()> {
        let overlaps = |loan: &&Loan| loan.elements.start < read.end && read.start < loan.elements.end;
        let loans: Vec<_> = lock(&self.all).iter().filter(overlaps).cloned().collect();
        for loan in loans {
            ensure!(
                loan.copy.is_some_and(|copy| !stage.meets_first(&copy) || digest(&copy) == loan.digest),
                InvalidArgument,
                "an array made from {:?} has been written to, but that weight is dequantised whenever it is read and \
                 cannot keep the write. Use the array in its place, or ask for a copy (copy=True) to leave the weight as it is",
                self.name
            );
        }
        Ok(())
    }
}

impl Drop for Borrower {
    fn drop(&mut self) {
        let Some(loans) = self.loans.upgrade() else { return };
        let is_written = digest(&self.copy) != self.digest;
        lock(&loans.all)
            .retain_mut(|loan| loan.copy.take_if(|copy| TensorRef::ptr_eq(copy, &self.copy)).is_none() || is_written);
    }
}

/// Of a dense tensor in memory. Each step can be undone, so no change of one word goes unseen.
fn digest(copy: &Tensor) -> u64 {
    let mix = |state: u64, word: u64| {
        let product = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (product ^ product >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(29)
    };
    // SAFETY: the ABI leaves it to the caller not to write what is being read.
    let (rows, tail) = unsafe { copy.stored_bytes() }.unwrap_or_default().as_chunks::<64>();
    let mut lanes = [0; 8];
    for row in rows {
        for (lane, word) in lanes.iter_mut().zip(row.as_chunks().0) {
            *lane = mix(*lane, u64::from_ne_bytes(*word));
        }
    }
    lanes.into_iter().chain(tail.iter().map(|&byte| byte.into())).fold(0, mix)
}
