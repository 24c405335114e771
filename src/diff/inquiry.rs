//! The closer look that only a suspect gets, at its inputs' own values.

use super::case::{Case, Fault};
use super::culprit::{reasons, wrong_input};
use super::ledger::History;
use super::measure::measure;
use super::rule::{Excuse, Level};
use super::sketch::Order;
use super::values::available;
use crate::checkpoint::AnyTensor;
use crate::error::Result;
use crate::hooks::{Direction, DumpReader, Operand};

/// The fault that remains, with the reasons, once the inputs have been measured. A write through a view, or an op
/// that is not in the dump, may have left more error in one than its producer did.
pub fn inquire(
    case: &mut Case,
    history: &History,
    golden: &DumpReader,
    load: impl Fn(Operand) -> Result<AnyTensor>,
) -> Result<Option<(Fault, Vec<String>)>> {
    let Some(fault) = case.fault() else { return Ok(None) };
    let mut wrong_inputs = Vec::new();
    if let (Fault::Values(..), Some((record, position)), true) = (fault, case.golden, case.is_namesake) {
        for (number, input) in case.op.inputs.iter().enumerate().take(record.inputs.len()) {
            let operand = Operand::Input(number);
            if input.direction != Direction::Plain {
                continue;
            }
            let Some(expected) = available(golden.load(position, operand))? else { continue };
            let Some(values) = available(load(operand))? else { continue };
            let Some(measured) = measure(&values, &expected, Order::RowMajor)? else { continue };
            let carried = if history.is_computed[number] { history.worst } else { Level::default() };
            let excuse = Excuse { carried, own: history.excuse.own, input_count: 0 };
            if excuse.jump(measured.level, measured.size, measured.count).is_none() {
                case.excuse.carried = case.excuse.carried.max(measured.level);
            } else {
                wrong_inputs.push(wrong_input(case.op, number, measured.level.whole));
            }
        }
    }
    Ok(case.fault().map(|fault| (fault, [reasons(case, fault), wrong_inputs].concat())))
}
