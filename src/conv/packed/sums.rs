//! Sums each channel's weights, from the panel that has just been written.

use super::format::Format;
use super::places::Places;
use crate::error::{Result, ensure};
use crate::kernels::Isa;
use crate::kernels::column_sums::ColumnKernel;
use smallvec::SmallVec;

const MAX_COLUMNS: usize = 1 << 22;

/// A panel is rows in which each column belongs to one lane, whatever its layout.
pub struct Sums {
    kernel: ColumnKernel,
    rows: usize,
    /// How many adjacent columns share a lane, and each such run's lane.
    run: usize,
    lanes: Vec<u32>,
    width: usize,
}

impl Sums {
    /// For a weight with values.
    pub fn new(places: &Places, format: &Format) -> Result<Self> {
        let blocking = &format.blocking;
        // The panel's dimensions, the outermost first: each one's length, and the lanes that a step moves on by.
        let lane_step = |dim: usize, step: i64| [places.lanes[1], 1].get(dim).map_or(0, |lanes| lanes * step as usize);
        let outer = blocking.order().skip(places.leading).map(|dim| {
            let side = blocking.side(dim);
            ((places.shape[dim] as usize).div_ceil(side as usize), lane_step(dim, side))
        });
        let inner = blocking.blocks().iter().map(|it| (it.len as usize, lane_step(it.dim as usize, it.step.into())));
        let dims: SmallVec<[_; 8]> = outer.chain(inner).filter(|dim| dim.0 > 1).collect();
        let end = dims.iter().rposition(|dim| dim.1 > 0).map_or(0, |last| last + 1);
        let start = dims.iter().position(|dim| dim.1 > 0).unwrap_or(0);
        let [rows, run] = [&dims[..start], &dims[end..]].map(|dims| dims.iter().map(|dim| dim.0).product::<usize>());
        ensure!(
            places.cells / rows <= MAX_COLUMNS,
            Unsupported,
            "this layout gives sums of weights {} columns; the limit is {MAX_COLUMNS}",
            places.cells / rows
        );
        let mut lanes = vec![0];
        for &(len, step) in dims[start..end].iter().rev() {
            let inner = lanes.len();
            (0..inner * (len - 1)).for_each(|before| lanes.push(lanes[before] + step as u32));
        }
        let kernel = Isa::current().column_sums[usize::from(format.halves)];
        Ok(Self { kernel, rows, run, lanes, width: places.lanes[0] * places.lanes[1] })
    }

    pub fn room_bytes(&self) -> usize {
        (self.width + self.lanes.len() * self.run) * size_of::<i32>()
    }

    /// Each lane's sum, modulo 2³². If the format halves weights, this does that first.
    ///
    /// # Safety
    /// `cells` is a panel's, and `room` is aligned and has [`Self::room_bytes`] for as long as the result is used.
    pub unsafe fn of<'a>(&self, cells: *mut u8, room: *mut u8) -> &'a [i32] {
        let count = self.lanes.len() * self.run;
        // SAFETY: promised by the caller. Each half of the room is written before it becomes a slice.
        let (columns, sums) = unsafe {
            let (columns, sums) = (room.cast::<i32>(), room.cast::<i32>().add(count));
            (self.kernel)(cells.cast(), self.rows, count, columns);
            sums.write_bytes(0, self.width);
            (std::slice::from_raw_parts(columns, count), std::slice::from_raw_parts_mut(sums, self.width))
        };
        match self.run {
            1 => self.add_runs(columns, 1, sums),
            4 => self.add_runs(columns, 4, sums),
            8 => self.add_runs(columns, 8, sums),
            run => self.add_runs(columns, run, sums),
        }
        sums
    }

    #[inline(always)]
    fn add_runs(&self, columns: &[i32], run: usize, sums: &mut [i32]) {
        for (run, &lane) in columns.chunks_exact(run).zip(&self.lanes) {
            sums[lane as usize] = run.iter().fold(sums[lane as usize], |sum, &column| sum.wrapping_add(column));
        }
    }
}
