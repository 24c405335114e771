//! Computes the actual run's ops again on the golden run's values and weights, with their own attributes, masks and
//! positions. The result has none of the noise of quantisation, and its routers pick the golden experts, so it must be
//! the golden one but for the golden run's own rounding.

use super::array::{Array, Rounding, blur, blur_blocks, random, tensor_of};
use super::compute::{compute, is_known};
use super::golden_weight::{Found, golden_weight};
use super::moves::{self, MAX_VIEWS};
use crate::diff::graph::{Input, Output};
use crate::diff::kinds::{Precision, multiplies, ranks, stores};
use crate::diff::order::Order;
use crate::diff::runs::{Runs, Side, Values};
use crate::diff::steps::SCALED_ELEMENTS;
use crate::diff::stray::Stray;
use crate::diff::values::{block_dtype, element_count, is_float, is_vector, rounding, shape};
use crate::diff::weights::is_weight;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::{Direction, Operand};
use crate::tensor::TensorRef;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

/// How far the cells of a cache may be from the golden ones if no op of the run wrote them.
const UNKNOWN_CELLS: f32 = 0.5;

/// One value twice. The distance of the two is the error that rounding explains.
#[derive(Clone)]
pub struct Twins {
    pub exact: TensorRef,
    pub rounded: TensorRef,
}

/// Zeros are never written, so that the empty part of a cache takes no memory.
struct Cache {
    /// As the actual run has it.
    actual: Vec<f32>,
    twins: [Vec<f32>; 2],
}

#[derive(Default)]
pub struct Rerun {
    /// The rounding of the coarsest floats in either run.
    pub unit: f64,
    /// The golden op that is expected next.
    pub next: usize,
    /// The step of the golden run's coarsest cache in blocks.
    cache_unit: f64,
    /// Of recent ops that are in no sure pair.
    results: RefCell<BTreeMap<usize, Option<Twins>>>,
    /// By their memory.
    caches: RefCell<HashMap<u64, Cache>>,
    /// The ops whose weight was found among the golden ones.
    weights: RefCell<HashMap<usize, Found>>,
}

/// Whether a later op may still read an output that is so many ops old. Large ones are read soon.
pub fn is_worth_keeping(age: usize, tensor: &TensorRef) -> bool {
    age < if tensor.desc().count() > 8 << 20 { 32 } else { 192 }
}

impl Rerun {
    pub fn new(golden: &[OpRecord]) -> Self {
        Self { cache_unit: Precision::of(golden.iter().filter(|op| stores(op))).block_unit, ..Self::default() }
    }

    pub fn has_golden_weight(&self, op: usize) -> bool {
        self.weights.borrow().contains_key(&op)
    }

    pub fn stray(&self, op: usize) -> Option<Stray> {
        self.weights.borrow().get(&op)?.stray
    }

    pub fn has_reordered_weight(&self, op: usize) -> bool {
        self.weights.borrow().get(&op).is_some_and(|found| found.is_reordered)
    }

    pub fn has_interleaved_weight(&self, op: usize) -> bool {
        self.weights.borrow().get(&op).is_some_and(|found| found.is_interleaved)
    }

    pub fn has_transposed_weight(&self, op: usize) -> bool {
        self.weights.borrow().get(&op).is_some_and(|found| found.is_transposed)
    }

    /// Once an op has joined a pair late, what was computed from it no longer starts from golden values.
    pub fn forget_after(&self, op: usize) {
        self.results.borrow_mut().split_off(&op);
    }
}

#[derive(Clone, Copy)]
pub struct Rerunner<'a> {
    pub state: &'a Rerun,
    pub runs: &'a Runs,
    pub values: &'a Values<'a>,
}

impl Rerunner<'_> {
    /// After the latest op was judged, while a live run still has its operands.
    pub fn advance(self, op: usize) -> Result<()> {
        let (actual, is_sure) = (&self.runs.actual, self.runs.sure.contains_key(&Output { op, number: 0 }));
        if let Some(memory) = self.cache_of(op) {
            let cache = self.state.caches.borrow_mut().remove(&memory);
            let cache = if is_sure { None } else { self.store(op, cache)? };
            self.state.caches.borrow_mut().extend(cache.map(|cache| (memory, cache)));
        } else if !is_sure && actual.graph.source(Output { op, number: 0 }).is_some() {
            self.result(op)?;
        }
        let is_kept = |at: usize, twins: &Twins| is_worth_keeping(op - at, &twins.exact);
        self.state.results.borrow_mut().retain(|&at, twins| twins.as_ref().is_some_and(|twins| is_kept(at, twins)));
        Ok(())
    }

    /// `None` if the op, or one since the last sure pairs, is not known or lacks an operand.
    pub fn result(self, op: usize) -> Result<Option<Twins>> {
        self.result_within(op, MAX_VIEWS)
    }

    /// Whether an op's computed inputs are the very values that a golden op reads.
    pub fn reads_as(self, op: usize, golden: usize) -> Result<bool> {
        let computed = |side, op: usize| {
            let inputs = self.runs.side(side).graph.nodes[op].inputs.iter().enumerate();
            Vec::from_iter(inputs.filter(|(_, input)| input.source.is_some()).map(|(number, _)| number))
        };
        let (ours, theirs) = (computed(Side::Actual, op), computed(Side::Golden, golden));
        for (&ours, &theirs) in ours.iter().zip(&theirs) {
            if self.is_golden_input([op, golden], [ours, theirs])? != Some(true) {
                return Ok(false);
            }
        }
        Ok(ours.len() == theirs.len() && !ours.is_empty())
    }

    /// Whether an op writes other values into a cache than a golden op does.
    pub fn stores_other_rows(self, op: usize, golden: usize) -> Result<bool> {
        let both_store = self.cache_of(op).is_some() && stores(&self.runs.golden.ops[golden]);
        Ok(both_store && self.is_golden_input([op, golden], [0, 0])? == Some(false))
    }

    /// `None` if either is not to be had.
    fn is_golden_input(self, [op, golden]: [usize; 2], [ours, theirs]: [usize; 2]) -> Result<Option<bool>> {
        let due = match self.runs.golden.graph.nodes[golden].inputs[theirs] {
            Input { producer: Some(at), writer: None, .. }
                if !self.runs.golden.ops[golden].inputs[theirs].has_values() =>
            {
                self.values.whole(Side::Golden, at.op, Operand::Output(at.number))?
            }
            _ => self.values.whole(Side::Golden, golden, Operand::Input(theirs))?,
        };
        let due = due.filter(|due| due.desc().count() > 0 && due.desc().dtype().is_numeric());
        let Some((found, due)) = self.input(op, ours, MAX_VIEWS)?.zip(due) else { return Ok(None) };
        Ok(Some(Array::of(&found.exact)?.values == Array::of(&due)?.values))
    }

    fn result_within(self, op: usize, depth: usize) -> Result<Option<Twins>> {
        if let Some(known) = self.state.results.borrow().get(&op) {
            return Ok(known.clone());
        }
        let is_computable = is_known(&self.runs.actual.ops[op]) && self.cache_of(op).is_none();
        let found = if is_computable { self.compute(op, depth)? } else { None };
        self.state.results.borrow_mut().insert(op, found.clone());
        Ok(found)
    }

    fn compute(self, op: usize, depth: usize) -> Result<Option<Twins>> {
        let (actual, record) = (&self.runs.actual, &self.runs.actual.ops[op]);
        let mut inputs = Vec::new();
        // A row of a table, such as the embedding of a token's type, is a view of no op's output.
        let shows_row = is_vector(&record.outputs[0])
            && is_weight(actual, op, 0)
            && actual.graph.nodes[op].inputs[0].producer.is_none()
            && block_dtype(&record.inputs[0]).is_none();
        if record.name == "VIEW" && !shows_row {
            let Some(base) = moves::base(actual, op) else { return Ok(None) };
            if let Some(cache) = self.state.caches.borrow().get(&self.cache_of(base.op).unwrap_or(u64::MAX)) {
                let [exact, rounded] = cache.twins.each_ref().map(|all| {
                    moves::view(record, all).map(|values| tensor_of(shape(&record.outputs[0]), &values)).transpose()
                });
                return Ok(exact?.zip(rounded?).map(|(exact, rounded)| Twins { exact, rounded }));
            }
            inputs.push(self.output(base, depth)?);
        } else {
            for number in 0..record.inputs.len() {
                inputs.push(self.input(op, number, depth)?);
            }
        }
        let Some(first) = &mut inputs[0] else { return Ok(None) };
        let rounding = self.put_golden_weight(op, first)?;
        let Some(inputs) = inputs.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        let (exact, rounded): (Vec<_>, Vec<_>) = inputs.into_iter().map(|twins| (twins.exact, twins.rounded)).unzip();
        // Another choice of experts is no rounding that the golden run makes.
        let rounded = compute(record, if ranks(record) { &exact } else { &rounded }, rounding)?;
        let Some((exact, rounded)) = compute(record, &exact, Rounding::default())?.zip(rounded) else {
            return Ok(None);
        };
        let rounded = if actual.graph.nodes[op].is_view { rounded } else { self.rounded(op, &rounded)? };
        Ok(Some(Twins { exact, rounded }))
    }

    /// A weight that has no golden one stays, and brings its noise.
    fn put_golden_weight(self, op: usize, weight: &mut Twins) -> Result<Rounding> {
        let (Self { state, runs, values }, record) = (self, &self.runs.actual.ops[op]);
        let of_floats = Rounding { unit: state.unit, ..Rounding::default() };
        let reads_weight = multiplies(record) || record.name == "GET_ROWS";
        if !reads_weight || !is_weight(&runs.actual, op, 0) {
            return Ok(of_floats);
        }
        let Some((golden, found)) = golden_weight(runs, values, (op, &weight.exact), state.next, state.unit)? else {
            let weight_unit = block_dtype(&record.inputs[0]).map_or(0.0, |_| rounding(&record.inputs[0]));
            return Ok(Rounding { weight_unit, ..of_floats });
        };
        state.weights.borrow_mut().insert(op, found);
        let dtype = golden.desc().dtype();
        *weight = Twins { exact: golden.clone(), rounded: golden };
        Ok(Rounding { activation_extent: dtype.has_row_blocks().then(|| dtype.block_extent()), ..of_floats })
    }

    fn input(self, op: usize, number: usize, depth: usize) -> Result<Option<Twins>> {
        let actual = &self.runs.actual;
        let (input, described) = (actual.graph.nodes[op].inputs[number], &actual.ops[op].inputs[number]);
        if input.source.is_none() && described.direction == Direction::Plain {
            let given = self.values.whole(Side::Actual, op, Operand::Input(number))?;
            return Ok(given.map(|given| Twins { exact: given.clone(), rounded: given }));
        }
        let is_intact = |at: &Output| input.writer.is_none() && shape(actual.output(*at)) == shape(described);
        input.producer.filter(is_intact).map_or(Ok(None), |at| self.output(at, depth))
    }

    /// Of an earlier op. Only a view can still be computed.
    fn output(self, at: Output, depth: usize) -> Result<Option<Twins>> {
        let (actual, sure) = (&self.runs.actual, self.runs.sure.get(&at));
        let shape = shape(actual.output(at));
        match sure {
            Some(sure) if !matches!(sure.order, Order::Padded(_)) => {
                let golden = self.values.whole(Side::Golden, sure.golden.op, Operand::Output(sure.golden.number))?;
                let Some(exact) = golden.map(|golden| sure.order.arrange(&golden, shape)).transpose()? else {
                    return Ok(None);
                };
                Ok(Some(Twins { rounded: self.rounded(at.op, &exact)?, exact }))
            }
            _ if actual.graph.nodes[at.op].is_view && depth > 0 => self.result_within(at.op, depth - 1),
            _ => Ok(self.state.results.borrow().get(&at.op).cloned().flatten()),
        }
    }

    fn rounded(self, op: usize, output: &TensorRef) -> Result<TensorRef> {
        if !self.runs.actual.ops[op].outputs.iter().all(is_float) {
            return Ok(output.clone());
        }
        let mut values = Array::of(output)?.values;
        blur(&mut values, self.state.unit);
        if output.desc().dtype().has_row_blocks() {
            // Attention rounds its queries to the dtype of the keys, which is as much noise again.
            blur_blocks(&mut values, SCALED_ELEMENTS, output.desc().dtype().unit_roundoff());
        }
        tensor_of(output.desc().shape(), &values)
    }

    /// The memory that an op writes rows into, if it outlives the graph.
    fn cache_of(self, op: usize) -> Option<u64> {
        let actual = &self.runs.actual;
        let target = actual.graph.nodes[op].inputs.get(2).filter(|_| stores(&actual.ops[op]))?;
        target.source.is_none_or(|at| stores(&actual.ops[at.op])).then_some(target.memory)
    }

    fn store(self, op: usize, cache: Option<Cache>) -> Result<Option<Cache>> {
        let record = &self.runs.actual.ops[op];
        let Some(count) = element_count(&record.outputs[0]).filter(|_| is_known(record)) else { return Ok(None) };
        let made = self.values.whole(Side::Actual, op, Operand::Output(0))?;
        let (Some(made), Some(rows), Some(ids)) = (made, self.input(op, 0, MAX_VIEWS)?, self.input(op, 1, MAX_VIEWS)?)
        else {
            return Ok(None);
        };
        let empty = || Cache { actual: vec![0.0; count], twins: [vec![0.0; count], vec![0.0; count]] };
        let mut cache = cache.filter(|cache| cache.actual.len() == count).unwrap_or_else(empty);
        // The program may have filled or changed cells outside any graph.
        for (at, value) in Array::of(&made)?.values.into_iter().enumerate() {
            if value != cache.actual[at] {
                (cache.actual[at], cache.twins[0][at]) = (value, value);
                cache.twins[1][at] = value * (1.0 + UNKNOWN_CELLS * random(at as u64));
            }
        }
        let (exact, mut rounded) = (Array::of(&rows.exact)?, Array::of(&rows.rounded)?);
        blur_blocks(&mut rounded.values, SCALED_ELEMENTS, self.state.cache_unit);
        let fits = moves::set_rows(record, &exact, &ids.exact, &mut cache.twins[0])?
            && moves::set_rows(record, &rounded, &ids.exact, &mut cache.twins[1])?;
        Ok(fits.then_some(cache))
    }
}
