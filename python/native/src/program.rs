//! Held programs.

use crate::conv::How;
use crate::output::Output;
use crate::tensor::Tensor;
use crate::wait::interruptible;
use pyo3::prelude::*;
use tenport_rs::{self as rs, Program};

functions! { |py|
    fn program_convert(source: rs::Desc, options: rs::ConvertOptions) = Program::convert(&source, &options);
    fn program_conv_weights(weight: rs::Desc, how: How) = py.detach(|| how.compile(&weight));
    fn program_describe(program: Program) = program.describe();
    fn program_explain(program: Program) = program.explain();
    fn program_run(program: Program, source: Tensor) = interruptible(py, || program.run(&source));
    fn program_run_into(program: Program, source: Tensor, out: Output) =
        out.fill(py, program.describe(), |bytes| program.run_into(&source, bytes));
}
