//! Tensors without memory, whose values are computed when they are read.

use super::{Block, Formula, Lazy, Memory, Owner, Postponed, Tensor, Values};
use crate::error::{Result, ensure, error};
use crate::layout::Desc;
use std::ptr;
use std::sync::Arc;

/// Bounds the stack that reading takes, and the work for one element.
const MAX_STEPS: usize = 64;

impl Lazy {
    /// As [`Formula::compute`], with positions that count from the tensor's first element.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn compute(&self, block: Block) {
        let Values::Formula { formula, start } = &self.values else { unreachable!("`to_host` makes a conversion") };
        // SAFETY: promised by the caller.
        unsafe { formula.compute(Block { at: block.at + start, ..block }) }
    }
}

impl Tensor {
    /// `desc` covers the formula's elements densely. One element takes `steps` operations, those of lazy operands included.
    pub fn from_formula<'a>(
        desc: Desc,
        formula: impl Formula + 'static,
        operands: impl IntoIterator<Item = &'a Arc<Self>>,
        steps: usize,
    ) -> Result<Arc<Self>> {
        ensure!(
            steps <= MAX_STEPS,
            InvalidArgument,
            "the lazy value would nest {steps} operations; the limit is {MAX_STEPS}. Join tensors in one call, or convert"
        );
        let values = Values::Formula { formula: Arc::new(formula), start: 0 };
        Ok(Self::without_memory(desc, Lazy { values, sources: Self::sources_of(operands).into(), steps }))
    }

    pub fn postponed<'a>(
        desc: Desc,
        conversion: impl Postponed,
        operands: impl IntoIterator<Item = &'a Arc<Self>>,
    ) -> Arc<Self> {
        let values = Values::Postponed(Arc::new(conversion));
        Self::without_memory(desc, Lazy { values, sources: Self::sources_of(operands).into(), steps: 0 })
    }

    fn without_memory(desc: Desc, lazy: Lazy) -> Arc<Self> {
        let memory = Memory { read_only: true, ..Memory::host(ptr::null_mut()) };
        Arc::new(Self { desc, memory, owner: Owner::Lazy(Box::new(lazy)), ready: None })
    }

    #[inline]
    pub fn lazy(&self) -> Option<&Lazy> {
        if let Owner::Lazy(lazy) = &self.owner { Some(lazy) } else { None }
    }

    #[inline]
    pub fn is_lazy(&self) -> bool {
        self.lazy().is_some()
    }

    /// The conversion that makes this tensor, if it is one that has been put off.
    #[inline]
    pub fn as_postponed(&self) -> Option<&dyn Postponed> {
        if let Values::Postponed(conversion) = &self.lazy()?.values { Some(&**conversion) } else { None }
    }

    /// The lazy operations behind one element.
    pub fn steps(&self) -> usize {
        self.lazy().map_or(0, |lazy| lazy.steps)
    }

    /// The tensors whose memory is read for this one's values.
    #[inline]
    pub fn sources(self: &Arc<Self>) -> &[Arc<Self>] {
        self.lazy().map_or(std::slice::from_ref(self), |lazy| &lazy.sources)
    }

    /// The same for several tensors, each source once.
    pub fn sources_of<'a>(tensors: impl IntoIterator<Item = &'a Arc<Self>>) -> Vec<Arc<Self>> {
        let mut sources: Vec<_> = tensors.into_iter().flat_map(Self::sources).cloned().collect();
        sources.sort_by_key(Arc::as_ptr);
        sources.dedup_by_key(|source| Arc::as_ptr(source));
        sources
    }

    #[inline]
    pub fn check_stored(&self) -> Result<()> {
        ensure!(!self.is_lazy(), CopyRequired, "a lazy value has no memory until it is converted");
        Ok(())
    }

    pub(super) fn lazy_view(&self, lazy: &Lazy, desc: Desc, shift_bits: i128) -> Result<Arc<Self>> {
        let Values::Formula { formula, start } = &lazy.values else {
            return Err(error!(CopyRequired, "a lazy conversion has no views; take the view first"));
        };
        let start = start + (shift_bits / self.desc.element().stored_bits() as i128) as isize;
        Ok(Self::without_memory(
            desc,
            Lazy { values: Values::Formula { formula: formula.clone(), start }, ..lazy.clone() },
        ))
    }
}
