//! A running program against a golden dump. No lock is held while the runtime's code runs.

use super::ggml::is_worth_keeping;
use super::graph::Output;
use super::judge::Match;
use super::kinds::is_ggml;
use super::matcher::{Matcher, Pace};
use super::order::Order;
use super::outcome::Diff;
use super::rule::Level;
use super::runs::{Side, Values};
use super::settings::Settings;
use super::shared::SharedDiff;
use super::values::{available, cast, rounding, shape, whole};
use crate::dump::{DumpReader, OpRecord};
use crate::error::{Error, Result, error};
use crate::event::lock;
use crate::hooks::{Announcement, Op, Operand};
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;
use crate::threads;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub struct Checker {
    pub diff: Arc<SharedDiff>,
    golden: DumpReader,
    repairs: bool,
    /// Copies of ggml's recent outputs. The ops that read them are held to them, but may overwrite them.
    kept: Mutex<BTreeMap<usize, TensorRef>>,
}

impl Checker {
    pub fn new(golden: &Path, settings: Settings, repairs: bool) -> Result<Self> {
        let (golden, pace) = (DumpReader::open(golden)?, if repairs { Pace::Repairing } else { Pace::Live });
        let diff = Diff::new(Matcher::new(golden.ops().to_vec(), settings, pace)?, false);
        Ok(Self { diff: Arc::new(SharedDiff::new(diff)), golden, repairs, kept: Mutex::default() })
    }

    /// Fails at the first culprit, unless it repairs. An op that failed stops the program with its own error.
    pub fn check(&self, live: &Op<impl Announcement>) -> Result<()> {
        let op = OpRecord::of(live.announcement());
        let fetch = |(operand, _)| Ok((operand, available(live.fetch(operand))?));
        let fetched = op.operands().map(fetch).collect::<Result<Vec<_>>>()?;

        let mut diff = self.diff.lock();
        let (position, culprits) = (diff.op_count(), diff.culprits().len());
        let load = |at, operand| {
            let found = fetched.iter().find(|(known, _)| at == position && *known == operand);
            let kept = || lock(&self.kept).get(&at).filter(|_| operand == Operand::Output(0)).cloned();
            let found = found.and_then(|(_, values)| values.clone()).or_else(|| kept().map(AnyTensor::Single));
            found.ok_or_else(|| error!(Unavailable, "the run has gone on"))
        };
        let values = Values::new(&self.golden, &load, None);
        let pairs = threads::without_host(|| diff.edit().push(op.clone(), &values))?;
        if !self.repairs && diff.culprits().len() > culprits && op.failure.is_none() {
            return diff.check();
        }
        let is_computed = diff.matcher.runs.actual.graph.source(Output { op: position, number: 0 }).is_some();
        drop(diff);
        pairs.into_iter().filter(|_| self.repairs).try_for_each(|pair| self.repair(live, &op, pair, &values))?;
        if is_computed && is_ggml(&op) { self.keep(live, position) } else { Ok(()) }
    }

    fn keep(&self, live: &Op<impl Announcement>, position: usize) -> Result<()> {
        let output = available(live.fetch(Operand::Output(0)))?.map_or(Ok(None), |output| whole(&output))?;
        let copy = output.map(|output| cast(&output, output.desc().dtype().decoded())).transpose()?;
        let mut kept = lock(&self.kept);
        kept.retain(|&at, output| is_worth_keeping(position.saturating_sub(at), output));
        kept.extend(copy.map(|copy| (position, copy)));
        Ok(())
    }

    /// Puts the golden values in.
    fn repair(&self, live: &Op<impl Announcement>, op: &OpRecord, pair: Match, values: &Values) -> Result<()> {
        let output = &op.outputs[pair.actual.number];
        let Some((measured, golden)) = pair.measured.zip(values.output(Side::Golden, pair.golden)?) else {
            return Ok(());
        };
        // Rounding the golden values would leave as much, and might turn a mask's least value into an infinity.
        let unit = rounding(output) / 2.0;
        if measured.level.whole.max(measured.level.slice) <= unit {
            return Ok(());
        }
        let golden = match (pair.order, &golden) {
            (Order::Padded(_), _) => None,
            (Order::RowMajor, AnyTensor::Mesh(_)) => Some(golden),
            (order, _) => {
                whole(&golden)?.map(|golden| order.arrange(&golden, shape(output))).transpose()?.map(AnyTensor::Single)
            }
        };
        match golden.map(|golden| live.replace(Operand::Output(pair.actual.number), &golden)) {
            Some(Ok(())) => {
                let level = Level { density: measured.level.density, ..Level::even(unit, unit * measured.size) };
                self.diff.lock().edit().runs.sure.entry(pair.actual).and_modify(|sure| sure.level = level);
            }
            None | Some(Err(Error::Unsupported(_) | Error::ReadOnly(_) | Error::Unavailable(_))) => {
                self.diff.lock().unrepaired += 1
            }
            Some(Err(error)) => return Err(error),
        }
        Ok(())
    }
}
