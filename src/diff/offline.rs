//! Two dumps, one op's tensors of each at a time.

use super::case::{Case, Fault};
use super::culprit::{Culprit, Title, wrong_input};
use super::graph::{Graph, element_count};
use super::inquiry::inquire;
use super::ledger::{Ledger, Verdict};
use super::measure::{Measured, measure};
use super::outcome::Diff;
use super::pairing::{Basis, Pairing, Partner, Signature};
use super::rule::Excuse;
use super::sketch::Sketch;
use super::values::{available, has_real_values, whole};
use crate::checkpoint::AnyTensor;
use crate::convert::Scratch;
use crate::error::{Result, ensure};
use crate::hooks::{DumpReader, Operand, OperandRecord};
use std::collections::HashSet;
use std::path::Path;

/// The most ops that are searched around a suspect.
const NEIGHBOURHOOD: usize = 32;
/// The most ops after a suspect that may clear it.
const LOOKAHEAD: usize = 256;

pub fn diff(golden: &Path, actual: &Path, tolerance: f64) -> Result<Diff> {
    let ledger = Ledger::new(tolerance, false)?;
    let (golden, actual) = (DumpReader::open(golden)?, DumpReader::open(actual)?);
    let graphs = [Graph::of(golden.ops()), Graph::of(actual.ops())];
    let pairing = Pairing::of([&golden, &actual], &graphs)?;
    let mut runs = Runs { golden: &golden, actual: &actual, graphs, pairing, ledger };
    (0..actual.ops().len()).try_for_each(|op| runs.judge(op))?;

    let Runs { ledger, pairing, .. } = runs;
    let is_judged = ledger.findings.iter().any(|finding| matches!(finding.verdict, Verdict::Sound | Verdict::Culprit));
    ensure!(is_judged, InvalidArgument, "the dumps have no outputs in common, by name or by size, that hold values");
    let ends_early = pairing.ends_early || (actual.is_cut_short() && !golden.is_cut_short());
    Ok(Diff::new(golden.into(), actual.into_ops(), ledger, ends_early))
}

struct Runs<'a> {
    golden: &'a DumpReader,
    actual: &'a DumpReader,
    graphs: [Graph; 2],
    pairing: Pairing,
    ledger: Ledger,
}

impl<'a> Runs<'a> {
    /// An actual output and its partner.
    fn load(&self, op: usize, number: usize) -> Result<Option<([AnyTensor; 2], Partner)>> {
        let Some(partner) = self.pairing.partners[op][number] else { return Ok(None) };
        let actual = available(self.actual.load(op, Operand::Output(number)))?;
        let golden = available(self.golden.load(partner.golden.op, Operand::Output(partner.golden.number)))?;
        Ok(actual.zip(golden).map(|(actual, golden)| ([actual, golden], partner)))
    }

    fn measure(&self, op: usize, number: usize) -> Result<Option<Measured>> {
        self.load(op, number)?.map_or(Ok(None), |([actual, golden], partner)| measure(&actual, &golden, partner.order))
    }

    fn judge(&mut self, position: usize) -> Result<()> {
        let (op, namesake) = (&self.actual.ops()[position], self.pairing.namesakes[position]);
        let partners = &self.pairing.partners[position];
        let golden = namesake.or(partners.iter().flatten().next().map(|partner| partner.golden.op));
        let golden = golden.map(|at| (&self.golden.ops()[at], at));
        let history = self.ledger.history(op, golden.map(|(golden, _)| golden));
        let outputs = (0..op.outputs.len()).map(|number| self.measure(position, number)).collect::<Result<_>>()?;
        let is_namesake =
            namesake.is_some() || golden.is_some_and(|(golden, _)| Signature::of(golden) == Signature::of(op));
        let mut case = Case { op, golden, is_namesake, outputs, excuse: history.excuse };

        let mut found = None;
        while self.ledger.is_judging() {
            found = inquire(&mut case, &history, self.golden, |operand| self.actual.load(position, operand))?;
            let Some((Fault::Values(number, _), _)) = found else { break };
            if !self.is_false_pair(position, number, case.excuse)? {
                break;
            }
            (self.pairing.partners[position][number], case.outputs[number]) = (None, None);
            case.golden = case.golden.filter(|_| self.pairing.has_actual(position));
        }
        let shown = if let Some((Fault::Values(number, _), _)) = found { Some(number) } else { None };
        self.ledger.record(&case, shown, (0..op.outputs.len()).map(|number| case.level(number)).collect());

        let Some((_, reasons)) = found else { return Ok(()) };
        let mut culprit = Culprit { op: position, reasons, picture: None };
        if let Some((number, ([actual, golden], partner))) =
            shown.zip(shown.map_or(Ok(None), |number| self.load(position, number))?)
        {
            culprit.illustrate(&case, number, [&actual, &golden], partner.order)?;
            if partner.basis == Basis::Order {
                culprit.reasons.push("It is like no golden output, and was paired by its order and size alone.".into());
            }
            self.trace_back(&mut culprit, &case, partner.golden.op)?;
        }
        self.ledger.accuse(culprit);
        Ok(())
    }

    /// Two steps within fused ops can look alike and yet be different values. A real error would reach the next pairs.
    fn is_false_pair(&self, op: usize, number: usize, excuse: Excuse) -> Result<bool> {
        if self.pairing.partners[op][number].is_none_or(|partner| partner.basis == Basis::Name) {
            return Ok(false);
        }
        let (mut reached, mut is_cleared) = (HashSet::from([op]), false);
        for later in (op + 1..self.actual.ops().len()).take(LOOKAHEAD) {
            if !self.graphs[1].parents(later).any(|parent| reached.contains(&parent)) {
                continue;
            }
            let outputs = 0..self.pairing.partners[later].len();
            let first = outputs.map(|number| self.measure(later, number)).find_map(Result::transpose).transpose()?;
            match first {
                Some(next) if excuse.jump(next.level, next.size, next.count).is_none() => is_cleared = true,
                // This may be a false pair too.
                _ => _ = reached.insert(later),
            }
            if is_cleared {
                break;
            }
        }
        Ok(is_cleared)
    }

    /// An op and the unpaired ones that lead to it, in order.
    fn stretch(&self, side: usize, op: usize) -> Vec<usize> {
        let is_paired = |op| if side == 0 { self.pairing.has_golden(op) } else { self.pairing.has_actual(op) };
        let computes =
            |op: usize| [self.golden, self.actual][side].ops()[op].outputs.iter().any(OperandRecord::has_values);
        let (mut stretch, mut next) = (vec![op], 0);
        while next < stretch.len() && stretch.len() < NEIGHBOURHOOD {
            for parent in self.graphs[side].parents(stretch[next]) {
                if !is_paired(parent) && computes(parent) && !stretch.contains(&parent) {
                    stretch.push(parent);
                }
            }
            next += 1;
        }
        stretch.sort();
        stretch
    }

    /// Where one runtime takes several steps for the other's one, the blame goes to the step that reads a wrong weight.
    fn trace_back(&self, culprit: &mut Culprit, case: &Case, golden: usize) -> Result<()> {
        let (steps, shown) = (self.stretch(1, culprit.op), Title(case.op));
        if !(case.is_namesake && steps.len() == 1)
            && let Some((op, number, error)) = self.wrong_weight(&steps, golden, case.excuse.own)?
        {
            let reason = wrong_input(&self.actual.ops()[op], number, error);
            if op == culprit.op {
                culprit.reasons.extend(Some(reason).filter(|_| !case.is_namesake));
            } else {
                culprit.reasons.splice(..0, [reason, format!("Its result can first be compared after {shown}.")]);
                culprit.op = op;
            }
        } else if let [before @ .., _] = &steps[..]
            && !before.is_empty()
        {
            let names: Vec<_> = before
                .iter()
                .map(|&op| &self.actual.ops()[op])
                .map(|op| format!("{} ({})", op.index, op.name))
                .collect();
            culprit
                .reasons
                .push(format!("The fault may also lie in the unpaired ops that lead to it: {}.", names.join(", ")));
        }
        Ok(())
    }

    /// The first input of these ops that no op made, and that is like a golden one without being equal to it.
    fn wrong_weight(&self, steps: &[usize], golden: usize, own: f64) -> Result<Option<(usize, usize, f64)>> {
        let weights = |side: usize, ops: &[usize]| {
            let records = [self.golden, self.actual][side].ops();
            let inputs = ops.iter().flat_map(|&op| (0..records[op].inputs.len()).map(move |number| (op, number)));
            let given = inputs.filter(|&(op, number)| self.graphs[side].producers(op)[number].is_none());
            let sized = given
                .map(|(op, number)| (op, number, &records[op].inputs[number]))
                .filter(|each| has_real_values(each.2));
            sized
                .filter_map(|(op, number, input)| Some((op, number, element_count(input).filter(|&count| count > 0)?)))
                .collect::<Vec<_>>()
        };
        let (expected, scratch) = (weights(0, &self.stretch(0, golden)), Scratch::new()?);
        let sketch = |values: &AnyTensor| whole(values)?.map(|values| Sketch::of(&values, &scratch)).transpose();
        let given = weights(1, steps);
        for &(op, number, count) in &given {
            let values = self.actual.load(op, Operand::Input(number))?;
            let (mut nearest, mut looks_equal) = (None::<Measured>, false);
            for &(op, number, _) in expected.iter().filter(|each| each.2 == count) {
                let other = self.golden.load(op, Operand::Input(number))?;
                let Some((own, theirs)) = sketch(&values)?.zip(sketch(&other)?) else { continue };
                let (distance, order) = own.distance(&theirs);
                let measured = measure(&values, &other, order)?;
                looks_equal |= distance < 0.1;
                nearest = nearest.into_iter().chain(measured).min_by(|a, b| a.level.whole.total_cmp(&b.level.whole));
            }
            // Unrelated values are 100% off or more, but so is a weight with one wild element.
            let is_alike = |found: &Measured| found.level.whole < 0.5 || looks_equal;
            let excuse = Excuse { own, ..Excuse::default() };
            if let Some(found) =
                nearest.filter(|found| is_alike(found) && excuse.jump(found.level, found.size, count).is_some())
            {
                // An earlier step may ask only for its shape or its dtype.
                let id = |&(op, number, _): &(usize, usize, usize)| self.actual.ops()[op].inputs[number].id;
                let last = given.iter().rfind(|each| each.2 == count && id(each) == id(&(op, number, count)));
                return Ok(last.map(|&(op, number, _)| (op, number, found.level.whole)));
            }
        }
        Ok(None)
    }
}
