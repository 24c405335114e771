//! Whether two tensors are close enough, and if not, why.

use super::comparison::{Comparison, check_limit, compare};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::kernels::statistics::Tolerance;
use crate::layout::coordinates;
use crate::tensor::TensorRef;

/// Every limit that is given has to hold. With none, the dtypes set one.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub tolerance: Option<Tolerance>,
    pub pcc: Option<f64>,
    pub relative_l2: Option<f64>,
    pub equal_nan: bool,
}

impl Limits {
    fn or_default_for(self, dtypes: [DType; 2]) -> Self {
        let rounding = dtypes[0].unit_roundoff().max(dtypes[1].unit_roundoff());
        if self.tolerance.is_some() || self.pcc.is_some() || self.relative_l2.is_some() {
            self
        } else if dtypes.iter().any(|dtype| dtype.is_encoded()) {
            // A value is rounded at the size of its largest neighbour, so no tolerance suits each pair. Zeros are off
            // by 1, which not even the coarsest encoding explains.
            Self { relative_l2: Some((2.0 * rounding).min(0.75)), ..self }
        } else if rounding == 0.0 {
            Self { tolerance: Some(Tolerance::default()), ..self }
        } else {
            let (absolute, least) =
                if rounding < DType::FLOAT32.unit_roundoff() { (1e-7, 1e-7) } else { (1e-5, 1.3e-6) };
            let underflow = dtypes.map(DType::subnormal_roundoff).into_iter().fold(absolute, f64::max);
            let tolerance = Tolerance { absolute: underflow, relative: (4.0 * rounding).clamp(least, 0.25) };
            // So wide a tolerance would pass zeros for a tensor of small values.
            Self { tolerance: Some(tolerance), relative_l2: (underflow > absolute).then_some(0.5), ..self }
        }
    }

    /// Each comparison is written so that a NaN fails it.
    fn check(&self, found: &Comparison) -> std::result::Result<(), String> {
        let require = |holds: bool, fault: std::fmt::Arguments| if holds { Ok(()) } else { Err(fault.to_string()) };
        let (Comparison { count, counts, pcc, relative_l2: l2, .. }, specials) = (found, found.special_mismatches());
        require(
            specials == 0,
            format_args!("in {specials} of {count} pairs a NaN or an infinity meets another value"),
        )?;
        let nans = if self.equal_nan { 0 } else { counts.nan_matches };
        require(nans == 0, format_args!("{nans} of {count} pairs are NaN on both sides, which only equal_nan allows"))?;
        if let Some(Tolerance { absolute, relative }) = self.tolerance {
            let outside = counts.outside;
            require(
                outside == 0,
                format_args!("{outside} of {count} pairs are beyond atol {absolute} and rtol {relative}"),
            )?;
        }
        if let Some(limit) = self.relative_l2 {
            require(*l2 <= limit, format_args!("the relative L2 error is {l2:.3e}, above {limit}"))?;
        }
        match self.pcc {
            // There is no correlation to speak of, so allow the noise that would bring one down to the limit.
            Some(least) if found.expected_is_constant || counts.finite < 3 => {
                let limit = (1.0 / (least * least) - 1.0).sqrt();
                require(
                    *l2 <= limit,
                    format_args!("the relative L2 error is {l2:.3e}, where pcc {least} allows {limit:.3e}"),
                )
            }
            Some(least) => require(*pcc >= least, format_args!("pcc is {pcc}, below {least}")),
            None => Ok(()),
        }
    }
}

pub fn assert_close(actual: &TensorRef, expected: &TensorRef, limits: Limits) -> Result<()> {
    limits.relative_l2.map_or(Ok(()), |limit| check_limit("rel_l2", limit))?;
    let pcc = limits.pcc.unwrap_or(1.0);
    ensure!(pcc > 0.0 && pcc <= 1.0, InvalidArgument, "pcc is {pcc}; it must be above 0 and at most 1");
    let limits = limits.or_default_for([actual, expected].map(|tensor| tensor.logical().element.dtype()));
    let found = compare(actual, expected, limits.tolerance.unwrap_or_default())?;
    let Err(fault) = limits.check(&found) else { return Ok(()) };
    let largest = found.absolute.index.map(|index| {
        format!(
            "; the largest error is {:.3e}, at {:?}",
            found.absolute.error,
            coordinates(index, actual.desc().shape())
        )
    });
    Err(error!(Mismatch, "the tensors are not close: {fault}{}", largest.unwrap_or_default()))
}
