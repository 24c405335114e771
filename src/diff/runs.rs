//! Both runs as far as they are known, and the pairs between them.

use super::graph::{Graph, Output, Stretch};
use super::kinds::converts_codes;
use super::noise::Noise;
use super::order::Order;
use super::rule::Level;
use super::settings::Settings;
use super::values::{available, is_float, whole};
use crate::dump::{DumpReader, OpRecord, OperandRecord};
use crate::error::Result;
use crate::hooks::Operand;
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

/// Runs a golden op on other inputs. `None` if it cannot.
pub type Reference<'a> = &'a dyn Fn(&OpRecord, &[TensorRef]) -> Result<Option<Vec<TensorRef>>>;

/// The most ops that are judged as one step.
const MAX_STRETCH: usize = 512;
/// How many tensors stay loaded.
const RECENT: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Golden,
    Actual,
}

#[derive(Default)]
pub struct Run {
    pub ops: Vec<OpRecord>,
    pub graph: Graph,
}

impl Run {
    pub fn output(&self, at: Output) -> &OperandRecord {
        &self.ops[at.op].outputs[at.number]
    }

    /// The value that was turned into integer codes, and back into this one.
    pub fn before_codes(&self, at: Output) -> Option<Output> {
        let first_source = |op: usize| self.graph.nodes[op].inputs.first()?.source;
        let codes = first_source(at.op).filter(|_| converts_codes(&self.ops[at.op]) && is_float(self.output(at)))?;
        first_source(codes.op).filter(|_| converts_codes(&self.ops[codes.op]))
    }

    pub fn records<'a>(&'a self, stretch: &'a Stretch) -> impl Iterator<Item = &'a OpRecord> {
        stretch.ops.iter().map(|&op| &self.ops[op])
    }
}

/// A pair whose error is explained. Later stretches start from it.
#[derive(Clone, Copy)]
pub struct Sure {
    pub golden: Output,
    pub order: Order,
    pub level: Level,
    pub is_namesake: bool,
}

pub struct Runs {
    pub golden: Run,
    pub actual: Run,
    pub settings: Settings,
    /// By the actual output.
    pub sure: HashMap<Output, Sure>,
    /// The actual output of each golden one that is in a sure pair.
    pub partners: HashMap<Output, Output>,
    /// The largest finite errors of any sure pair.
    pub worst: Level,
    /// Whether rounding may have changed an index, after which any error is possible.
    pub has_flipped: bool,
    /// Of the ops with quantised operands, as far as they were asked about.
    pub noises: RefCell<HashMap<(Side, usize), Noise>>,
    /// The relative noise of the actual ops that read integer codes.
    pub code_noises: HashMap<usize, f64>,
}

impl Runs {
    pub fn side(&self, side: Side) -> &Run {
        if side == Side::Golden { &self.golden } else { &self.actual }
    }

    pub fn stretch(&self, side: Side, op: usize) -> Stretch {
        self.stretch_within(side, op, MAX_STRETCH)
    }

    pub fn stretch_within(&self, side: Side, op: usize, limit: usize) -> Stretch {
        match side {
            Side::Golden => self.golden.graph.stretch(op, limit, |made| self.partners.contains_key(&made)),
            Side::Actual => self.actual.graph.stretch(op, limit, |made| self.sure.contains_key(&made)),
        }
    }

    /// Whether an op so far has had operands in blocks.
    pub fn is_quantised(&self) -> bool {
        !self.noises.borrow().is_empty()
    }

    /// A live run must be asked while the op is its latest.
    pub fn noise(&self, side: Side, op: usize, values: &Values) -> Result<Option<Noise>> {
        if let Some(known) = self.noises.borrow().get(&(side, op)) {
            return Ok(Some(known.clone()));
        }
        let found = Noise::of(&self.side(side).ops[op], &|operand| values.whole(side, op, operand))?;
        self.noises.borrow_mut().extend(found.clone().map(|found| ((side, op), found)));
        Ok(found)
    }

    pub fn join(&mut self, actual: Output, sure: Sure) {
        self.sure.insert(actual, sure);
        self.partners.insert(sure.golden, actual);
        if sure.level.whole.is_finite() {
            self.worst = self.worst.max(sure.level);
        }
    }
}

type Loaded = ((Side, usize, Operand), Option<AnyTensor>);

/// Where the runs' values come from. A live run has only those of its latest op.
pub struct Values<'a> {
    golden: &'a DumpReader,
    actual: &'a dyn Fn(usize, Operand) -> Result<AnyTensor>,
    pub reference: Option<Reference<'a>>,
    recent: RefCell<VecDeque<Loaded>>,
}

impl<'a> Values<'a> {
    pub fn new(
        golden: &'a DumpReader,
        actual: &'a dyn Fn(usize, Operand) -> Result<AnyTensor>,
        reference: Option<Reference<'a>>,
    ) -> Self {
        Self { golden, actual, reference, recent: RefCell::default() }
    }

    pub fn load(&self, side: Side, op: usize, operand: Operand) -> Result<Option<AnyTensor>> {
        let (key, mut recent) = ((side, op, operand), self.recent.borrow_mut());
        let values = match recent.iter().position(|(known, _)| *known == key).and_then(|at| recent.remove(at)) {
            Some((_, values)) => values,
            None if side == Side::Golden => available(self.golden.load(op, operand))?,
            None => available((self.actual)(op, operand))?,
        };
        recent.truncate(RECENT - 1);
        recent.push_front((key, values.clone()));
        Ok(values)
    }

    /// On the host, and in one piece.
    pub fn whole(&self, side: Side, op: usize, operand: Operand) -> Result<Option<TensorRef>> {
        self.load(side, op, operand)?.map_or(Ok(None), |values| whole(&values))
    }

    pub fn output(&self, side: Side, at: Output) -> Result<Option<AnyTensor>> {
        self.load(side, at.op, Operand::Output(at.number))
    }
}
