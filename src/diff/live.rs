//! A running program against a golden dump. No lock is held while the runtime's code runs.

use super::case::{Case, Fault};
use super::culprit::Culprit;
use super::inquiry::inquire;
use super::ledger::Ledger;
use super::measure::measure;
use super::outcome::Diff;
use super::pairing::Follower;
use super::rule::Level;
use super::shared::SharedDiff;
use super::sketch::Order;
use super::values::{available, rounding};
use crate::checkpoint::AnyTensor;
use crate::error::{Error, Result};
use crate::hooks::{Announcement, DumpReader, Op, OpRecord, Operand, OperandRecord};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Later culprits get none, so that a run in which all is wrong stays quick and its page small.
const MAX_PICTURES: usize = 16;

pub struct Checker {
    pub diff: Arc<SharedDiff>,
    golden: Arc<DumpReader>,
    /// Locked after the diff.
    follower: Mutex<Follower>,
    /// The position of the last golden op with values.
    last: Option<usize>,
    repairs: bool,
}

impl Checker {
    pub fn new(golden: &Path, tolerance: f64, repairs: bool) -> Result<Self> {
        let (golden, ledger) = (Arc::new(DumpReader::open(golden)?), Ledger::new(tolerance, repairs)?);
        let diff = Diff::new(golden.clone(), Vec::new(), ledger, true);
        let last = golden.ops().iter().rposition(|op| op.outputs.iter().any(OperandRecord::has_values));
        let follower = Mutex::new(Follower::new(golden.ops()));
        Ok(Self { diff: Arc::new(SharedDiff::new(diff)), golden, follower, last, repairs })
    }

    fn follower(&self) -> MutexGuard<'_, Follower> {
        self.follower.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails at the first culprit, unless it repairs. An op that failed stops the program with its own error.
    pub fn check(&self, live: &Op<impl Announcement>) -> Result<()> {
        let op = OpRecord::of(live.announcement());
        let (candidate, is_next) = self.follower().candidate(&op, self.golden.ops());
        let golden = candidate.map(|at| (&self.golden.ops()[at], at));
        let (history, is_judging, pictures) = {
            let ledger = &self.diff.lock().ledger;
            (ledger.history(&op, golden.map(|(golden, _)| golden)), ledger.is_judging(), ledger.culprits.len())
        };
        let values = (0..op.outputs.len()).map(|number| self.load(live, candidate, number));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        let outputs = values.iter().map(|pair| pair.as_ref().map_or(Ok(None), |[a, b]| measure(a, b, Order::RowMajor)));
        let outputs = outputs.collect::<Result<_>>()?;
        let mut case = Case { op: &op, golden, is_namesake: true, outputs, excuse: history.excuse };

        let mut found = inquire(&mut case, &history, &self.golden, |operand| live.fetch(operand))?;
        if !is_next && matches!(found, Some((Fault::Values(..), _))) {
            // A golden op further on is believed only if its values agree.
            (case.golden, found) = (None, None);
            case.outputs.fill(None);
            values.fill(None);
        }
        let found = found.filter(|_| is_judging);
        let shown = if let Some((Fault::Values(number, _), _)) = found { Some(number) } else { None };
        let stops = !self.repairs && found.as_ref().is_some_and(|(fault, _)| !matches!(fault, Fault::Failed));
        let mut culprit = found.map(|(_, reasons)| Culprit { op: 0, reasons, picture: None });
        if let (Some(culprit), Some(number), ..MAX_PICTURES) = (&mut culprit, shown, pictures)
            && let Some(pair) = &values[number]
        {
            culprit.illustrate(&case, number, pair.each_ref(), Order::RowMajor)?;
        }
        let mut levels: Box<[_]> = (0..op.outputs.len()).map(|number| case.level(number)).collect();
        let unrepaired = if self.repairs { repair(live, &case, &values, &mut levels)? } else { 0 };

        let mut diff = self.diff.lock();
        if let Some((_, at)) = case.golden {
            self.follower().pass(at);
            diff.ends_early &= Some(at) < self.last;
        }
        diff.unrepaired += unrepaired;
        diff.ledger.record(&case, shown, levels);
        diff.push(op);
        let position = diff.ops.len() - 1;
        culprit.into_iter().for_each(|culprit| diff.ledger.accuse(Culprit { op: position, ..culprit }));
        if stops { diff.check() } else { Ok(()) }
    }

    /// An output's actual and golden values.
    fn load(
        &self,
        live: &Op<impl Announcement>,
        golden: Option<usize>,
        number: usize,
    ) -> Result<Option<[AnyTensor; 2]>> {
        let (operand, golden) =
            (Operand::Output(number), golden.filter(|&at| number < self.golden.ops()[at].outputs.len()));
        let Some(expected) = golden.map_or(Ok(None), |at| available(self.golden.load(at, operand)))? else {
            return Ok(None);
        };
        Ok(available(live.fetch(operand))?.map(|actual| [actual, expected]))
    }
}

/// Puts the golden values in, and returns how many outputs the runtime refused them for.
fn repair(
    live: &Op<impl Announcement>,
    case: &Case,
    values: &[Option<[AnyTensor; 2]>],
    levels: &mut [Level],
) -> Result<usize> {
    let mut refused = 0;
    for (number, pair) in values.iter().enumerate() {
        let (Some([_, golden]), Some(measured)) = (pair, case.outputs[number]) else { continue };
        // Rounding the golden values would leave as much, and might turn a mask's least value into an infinity.
        let unit = rounding(&case.op.outputs[number]) / 2.0;
        if measured.level.whole.max(measured.level.slice) <= unit {
            continue;
        }
        let (operand, shape) = (Operand::Output(number), case.shapes(number).map(|[actual, _]| actual));
        let golden = match (golden, shape) {
            (AnyTensor::Single(tensor), Some(shape)) => AnyTensor::Single(Order::RowMajor.arrange(tensor, shape)?),
            _ => golden.clone(),
        };
        match live.replace(operand, &golden) {
            Ok(()) => {
                levels[number] = Level { density: measured.level.density, ..Level::even(unit, unit * measured.size) }
            }
            Err(Error::Unsupported(_) | Error::ReadOnly(_) | Error::Unavailable(_)) => refused += 1,
            Err(error) => return Err(error),
        }
    }
    Ok(refused)
}
