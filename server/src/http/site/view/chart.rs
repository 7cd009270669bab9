//! Charts over time. Only the marks are SVG, so that the labels stay readable at any width.

use super::format::{format_amount, format_compact};
use maud::{Markup, html};
use muster_db::ActivityPeriod;
use muster_project::utc;
use muster_protocol::Time;

const HEIGHT: f64 = 100.0;

/// The last `count` spans of time, including the current one.
#[derive(Clone, Copy)]
pub(crate) struct Period {
    pub(crate) span: ActivityPeriod,
    pub(crate) count: i64,
}

impl Period {
    pub(crate) const HOUR: Period = Period { span: ActivityPeriod::Minute, count: 60 };
    pub(crate) const DAY: Period = Period { span: ActivityPeriod::Hour, count: 24 };
    pub(crate) const MONTH: Period = Period { span: ActivityPeriod::Day, count: 30 };
    pub(crate) const YEAR: Period = Period { span: ActivityPeriod::Day, count: 365 };

    pub(crate) fn starts(self, now: Time) -> Vec<Time> {
        (0..self.count).rev().map(|back| self.span.start(now, back)).collect()
    }

    pub(crate) fn unit(self) -> &'static str {
        match self.span {
            ActivityPeriod::Minute => "minute",
            ActivityPeriod::Hour => "hour",
            _ => "day",
        }
    }

    fn labels(self, now: Time) -> Vec<String> {
        let format = match self.span {
            ActivityPeriod::Day if self.count > 300 => "%-d %b %Y",
            ActivityPeriod::Day => "%-d %b",
            _ => "%H:%M",
        };
        self.starts(now).into_iter().map(|start| utc(start, format)).collect()
    }
}

pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) values: Vec<f64>,
}

/// How a chart draws its series.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChartStyle {
    Lines,
    StackedBars,
}

/// Renders a chart. Each series must have one value for each span of the period.
pub(crate) fn chart(title: &str, style: ChartStyle, period: Period, now: Time, series: &[Series]) -> Markup {
    let labels = period.labels(now);
    let values_at = |index: usize| series.iter().map(move |one_series| one_series.values[index]);
    let peak =
        |index| if style == ChartStyle::Lines { values_at(index).fold(0.0, f64::max) } else { values_at(index).sum() };
    let highest = (0..labels.len()).map(peak).fold(0.0, f64::max);
    let top = axis_maximum(highest);
    let height = |value: f64| value / top * HEIGHT;
    let summary = |index: usize| {
        let lines = series.iter().map(|Series { name, values }| format!("\n{name}: {}", format_amount(values[index])));
        format!("{}{}", labels[index], String::from_iter(lines))
    };
    html! {
        figure.chart {
            figcaption { (title) }
            @if highest == 0.0 { p.empty { "There is no data for this period." } } @else {
                ul.legend { @for (colour, one_series) in series.iter().enumerate() { li.{ "c" (colour) } { (one_series.name) } } }
                div.plot {
                    div.scale aria-hidden="true" { @for level in [top, top / 2.0, 0.0] { span { (format_compact(level)) } } }
                    svg viewBox={ "0 0 " (labels.len()) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label={ (title) "; the figures follow" } {
                        path.grid d={ @for level in [0.0, HEIGHT / 2.0, HEIGHT] { "M0 " (level) "h" (labels.len()) } } {}
                        @for (colour, one_series) in series.iter().enumerate().rev() {
                            @match style {
                                ChartStyle::Lines => polyline.line.{ "c" (colour) } points={
                                    @for (index, &value) in one_series.values.iter().enumerate() { (index) ".5," (format!("{:.1} ", HEIGHT - height(value))) }
                                } {},
                                ChartStyle::StackedBars => path.bars.{ "c" (colour) } d={
                                    @for (index, &value) in one_series.values.iter().enumerate().filter(|&(_, &value)| value > 0.0) {
                                        @let base = HEIGHT - height(values_at(index).take(colour).sum());
                                        (format!("M{index}.1 {base:.1}h.8v-{:.1}h-.8z", height(value).max(0.5)))
                                    }
                                } {},
                            }
                        }
                        @for index in 0..labels.len() { rect.spot x=(index) width="1" height=(HEIGHT) { title { (summary(index)) } } }
                    }
                    div.times aria-hidden="true" { @for index in [0, labels.len() / 2, labels.len() - 1] { span { (labels[index]) } } }
                }
                details {
                    summary { "Figures" }
                    div.table { table {
                        thead { tr { th scope="col" { "From" } @for one_series in series { th.number scope="col" { (one_series.name) } } } }
                        tbody { @for index in (0..labels.len()).rev().filter(|&index| peak(index) > 0.0) {
                            tr { td { (labels[index]) } @for value in values_at(index) { td.number { (format_amount(value)) } } }
                        } }
                    } }
                }
            }
        }
    }
}

/// Rounds `value` up to a round number whose half is also round.
fn axis_maximum(value: f64) -> f64 {
    let decade = 10f64.powf(value.max(1e-6).log10().floor());
    [2.0, 4.0, 6.0, 8.0].into_iter().find(|step| step * decade >= value).unwrap_or(10.0) * decade
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_stand_on_each_other_below_a_round_top() {
        assert_eq!([1.0, 2.0, 41.0, 999.0].map(axis_maximum), [2.0, 2.0, 60.0, 1000.0]);
        let series = [1.0, 2.0].map(|value| Series { name: String::new(), values: vec![0.0, value] });
        let drawn =
            chart("", ChartStyle::StackedBars, Period { span: ActivityPeriod::Day, count: 2 }, Time(0), &series).0;
        assert!(
            drawn.contains("d=\"M1.1 100.0h.8v-25.0h-.8z\"") && drawn.contains("d=\"M1.1 75.0h.8v-50.0h-.8z\""),
            "{drawn}"
        );
    }
}
