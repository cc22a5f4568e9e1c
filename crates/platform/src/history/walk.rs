//! Reads one property over a period from the coarsest data that will do: rollups where they are
//! up to date, and raw readings for the rest.

use std::ops::Range;

use futures_util::future::BoxFuture;
use muster_model::{
    limits,
    rollup::{Level, Summary},
    time::HOUR_MS,
};
use muster_store::{history::Span, unrolled};

use crate::{Platform, Result, registry::Known};

/// How many readings or windows are in memory at a time.
const STEP: usize = 20_000;

pub struct Walk<'a> {
    pub platform: &'a Platform,
    pub device: &'a Known,
    pub property: &'a str,
    /// A summary that does not fit is replaced by finer ones, while those are kept.
    pub fits: &'a (dyn Fn(&Summary) -> bool + Sync),
    /// Gets them in order, until it returns false.
    pub visit: &'a mut (dyn FnMut(Summary) -> bool + Send + Sync),
}

impl Walk<'_> {
    /// `None` stands for raw readings. Where the wanted level has expired, levels up to `coarsest` stand in.
    pub async fn run(
        mut self,
        times: Range<i64>,
        wanted: Option<Level>,
        coarsest: Option<Level>,
    ) -> Result<()> {
        let to_ms = times.end.min(self.platform.clock.now_ms() + limits::CLOCK_LEAD_MS + HOUR_MS);
        let mut from_ms = times.start;
        for level in Level::ALL.into_iter().rev() {
            if wanted < Some(level) && Some(level) <= coarsest {
                let until_ms = level.around(self.kept_from_ms(level.finer()) - 1).end.min(to_ms);
                if !self.rolled_up(level, from_ms..until_ms).await? {
                    return Ok(());
                }
                from_ms = from_ms.max(until_ms);
            }
        }
        match wanted {
            Some(level) => self.rolled_up(level, from_ms..to_ms).await.map(drop),
            None => self.raw(from_ms.max(self.kept_from_ms(None))..to_ms).await.map(drop),
        }
    }

    fn kept_from_ms(&self, level: Option<Level>) -> i64 {
        self.platform.kept_from_ms(&self.device.product.model, level)
    }

    /// This and those below return false once the visitor has had enough.
    async fn rolled_up(&mut self, level: Level, times: Range<i64>) -> Result<bool> {
        let mut from_ms = times.start.max(self.kept_from_ms(Some(level)));
        if from_ms >= times.end {
            return Ok(true);
        }
        for unrolled in self.unrolled(from_ms..times.end).await? {
            let [start_ms, end_ms] =
                [unrolled.start, unrolled.end].map(|at| at.clamp(from_ms, times.end));
            if !(self.stored(level, from_ms..start_ms).await? && self.raw(start_ms..end_ms).await?)
            {
                return Ok(false);
            }
            from_ms = end_ms;
        }
        self.stored(level, from_ms..times.end).await
    }

    async fn unrolled(&self, times: Range<i64>) -> Result<Vec<Range<i64>>> {
        let hours = Level::Hour.around(times.start).start..times.end;
        let hours = unrolled::of_device(&self.platform.db, self.device.id(), hours).await?;
        if hours.first() == Some(&unrolled::ALL_HOURS) {
            return Ok(Vec::from_iter(Some(
                Level::Hour.around(self.kept_from_ms(None)).start..i64::MAX,
            )));
        }
        let runs = hours.chunk_by(|a, b| a + HOUR_MS == *b);
        Ok(runs.filter_map(|run| Some(*run.first()?..run.last()? + HOUR_MS)).collect())
    }

    fn stored(&mut self, level: Level, times: Range<i64>) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            let (step_ms, platform) = (level.length_ms() * STEP as i64, self.platform);
            let mut from_ms = level.around(times.start).start;
            while from_ms < times.end && !times.is_empty() {
                let starts = from_ms..times.end.min(from_ms + step_ms);
                let read =
                    platform.history.rollups(self.device.id(), Some(self.property), level, starts);
                for rollup in platform.read_history(read).await? {
                    if !self.offer(level, rollup.summary, &times).await? {
                        return Ok(false);
                    }
                }
                from_ms += step_ms;
            }
            Ok(true)
        })
    }

    async fn offer(&mut self, level: Level, summary: Summary, times: &Range<i64>) -> Result<bool> {
        let starts_inside = times.contains(&summary.first_ms);
        if starts_inside && summary.last_ms < times.end && (self.fits)(&summary) {
            return Ok((self.visit)(summary));
        }
        let part = summary.first_ms.max(times.start)..times.end.min(summary.last_ms + 1);
        let mut found_any = false;
        if summary.first_ms >= self.kept_from_ms(level.finer()) {
            let Self { platform, device, property, fits, .. } = *self;
            let visit = &mut |finer| {
                found_any = true;
                (self.visit)(finer)
            };
            let mut inner = Walk { platform, device, property, fits, visit };
            let goes_on = match level.finer() {
                Some(finer) => inner.stored(finer, part).await?,
                None => inner.raw(part).await?,
            };
            if !goes_on {
                return Ok(false);
            }
        }
        // Finer data may also have gone under a retention that has since been lengthened.
        Ok(found_any || !starts_inside || (self.visit)(summary))
    }

    async fn raw(&mut self, times: Range<i64>) -> Result<bool> {
        let mut next = (!times.is_empty()).then_some((times.start, 0));
        while let Some(from) = next {
            let (device, property, records);
            (device, property) = (self.device.id(), Some(self.property));
            let read =
                self.platform.history.read(Span { device, property, from, to_ms: times.end }, STEP);
            (records, next) = self.platform.read_history(read).await?;
            for mut record in records {
                if let Some((_, value)) = record.values.pop()
                    && !(self.visit)(Summary::of(record.time_ms, value))
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
