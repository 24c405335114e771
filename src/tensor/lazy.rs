//! Tensors without memory, whose values are computed when they are read.

use super::loans::Loans;
use super::{Block, Footprint, Formula, Lazy, Memory, Owner, Postponed, Sources, Stage, Tensor, TensorRef, Values};
use crate::error::{Result, ensure, error};
use crate::layout::Desc;
use std::ops::Range;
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

    pub fn in_place(&self, block: Block) -> Option<Block> {
        let Values::Formula { formula, start } = &self.values else { return None };
        formula.in_place(Block { at: block.at + start, ..block })
    }
}

impl Tensor {
    /// `desc` covers the formula's elements densely. One element takes `steps` operations, those of lazy operands included.
    pub fn from_formula<'a>(
        desc: Desc,
        formula: impl Formula + 'static,
        operands: impl IntoIterator<Item = &'a TensorRef>,
        steps: usize,
    ) -> Result<TensorRef> {
        ensure!(
            steps <= MAX_STEPS,
            InvalidArgument,
            "the lazy value would nest {steps} operations; the limit is {MAX_STEPS}. Join tensors in one call, or convert"
        );
        let values = Values::Formula { formula: Arc::new(formula), start: 0 };
        Ok(Self::without_memory(desc, Lazy { values, sources: Self::sources_of(operands), steps, loans: None }))
    }

    pub fn postponed<'a>(
        desc: Desc,
        conversion: impl Postponed,
        operands: impl IntoIterator<Item = &'a TensorRef>,
    ) -> TensorRef {
        let values = Values::Postponed(Arc::new(conversion));
        Self::without_memory(desc, Lazy { values, sources: Self::sources_of(operands), steps: 0, loans: None })
    }

    fn without_memory(desc: Desc, lazy: Lazy) -> TensorRef {
        let memory = Memory { read_only: true, ..Memory::host(ptr::null_mut()) };
        Self::new(desc, memory, Owner::Lazy(Box::new(lazy)), None)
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

    fn sources_of<'a>(operands: impl IntoIterator<Item = &'a TensorRef>) -> Arc<Sources> {
        let (mut stored, mut lazy, mut has_files) = (Vec::new(), Vec::new(), false);
        // A formula need not keep an empty operand, whose memory may then be freed and used for a result.
        for operand in operands.into_iter().filter(|operand| operand.desc.count() > 0) {
            has_files |= operand.reads_files();
            match operand.lazy() {
                Some(own) => lazy.push(own.sources.clone()),
                None => stored.push(operand.addresses()),
            }
        }
        Arc::new(Sources::new(stored, lazy, has_files))
    }

    fn addresses(&self) -> Range<usize> {
        let Range { start, end } = self.stored_range();
        start.addr()..end.addr()
    }

    /// Some memory that is read for this tensor's values, and that `other` lies in too.
    #[inline]
    pub fn source_under(&self, other: &Self) -> Option<Range<usize>> {
        let theirs = Some(other.addresses()).filter(|theirs| !theirs.is_empty())?;
        match self.lazy() {
            Some(lazy) => lazy.sources.overlapping(&theirs),
            None => Some(self.addresses()).filter(|own| own.start.max(theirs.start) < own.end.min(theirs.end)),
        }
    }

    /// As [`Stage::part`], for a lazy value.
    pub fn with_staged_operands(&self, elements: &Footprint, stage: &mut dyn Stage) -> Result<TensorRef> {
        let Some(Lazy { values: Values::Formula { formula, start }, steps, loans, .. }) = self.lazy() else {
            unreachable!("`to_host` makes a conversion")
        };
        let elements = elements.placed(*start, 1);
        if let Some(loans) = loans {
            loans.check_unwritten(elements.hull(), stage)?;
        }
        let values = Values::Formula { formula: formula.staged(&elements, stage)?, start: *start };
        Ok(Self::without_memory(
            self.desc.clone(),
            Lazy { values, sources: Self::sources_of([]), steps: *steps, loans: None },
        ))
    }

    /// The same lazy value over files, which notices writes to its exports and those of its views.
    pub fn watching_exports(&self, name: &str) -> TensorRef {
        let Some(lazy) = self.lazy() else { return self.to_ref() };
        Self::without_memory(self.desc.clone(), Lazy { loans: Some(Loans::new(name)), ..lazy.clone() })
    }

    /// What to export in place of `copy`, a new one of this tensor that its taker did not ask for.
    pub fn lend_copy(&self, copy: TensorRef) -> TensorRef {
        match self.lazy() {
            Some(Lazy { values: Values::Formula { start, .. }, loans: Some(loans), .. }) if self.desc.count() > 0 => {
                loans.clone().lend(Footprint::of(&self.desc).placed(*start, 1).hull(), copy)
            }
            _ => copy,
        }
    }

    #[inline]
    pub fn check_stored(&self) -> Result<()> {
        ensure!(!self.is_lazy(), CopyRequired, "a lazy value has no memory until it is converted");
        Ok(())
    }

    pub(super) fn lazy_view(&self, lazy: &Lazy, desc: Desc, shift_bits: i128) -> Result<TensorRef> {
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
