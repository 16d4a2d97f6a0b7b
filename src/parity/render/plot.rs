//! Line plots in SVG, with a logarithmic vertical axis.

use std::fmt::Write;

use super::markup;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 230.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = WIDTH - 14.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 46.0;
/// The style sheet has this many colours for lines.
const COLOURS: usize = 6;

pub(super) struct Series {
    pub label: String,
    /// The device's column, which sets the colour. A tolerance has none.
    pub device: Option<usize>,
    /// Evenly spaced. Zeros lie on the axis.
    pub values: Vec<f64>,
}

pub(super) struct Plot {
    pub title: String,
    pub axis: &'static str,
    /// The labels at the ends of the horizontal axis.
    pub ends: [String; 2],
    pub series: Vec<Series>,
}

impl Plot {
    /// Nothing, if every device's values are zero.
    pub fn figure(&self) -> Option<String> {
        let is_drawn = |value: &f64| *value > 0.0 && value.is_finite();
        let mut devices = self.series.iter().filter(|it| it.device.is_some());
        devices.find(|it| it.values.iter().any(is_drawn))?;
        let powers = self
            .series
            .iter()
            .flat_map(|it| &it.values)
            .filter(|it| is_drawn(it));
        let powers = powers.map(|it| it.log10());
        let high = powers.clone().fold(f64::MIN, f64::max).floor() + 1.0;
        let has_zeros = self.series.iter().any(|it| it.values.contains(&0.0));
        let low = powers.fold(f64::MAX, f64::min).floor() - f64::from(u8::from(has_zeros));
        let y =
            |power: f64| BOTTOM - (power.clamp(low, high) - low) / (high - low) * (BOTTOM - TOP);

        let title = markup(&self.title);
        let mut svg =
            format!("<svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{title}\">");
        for power in (low as i32..=high as i32).step_by(((high - low) / 6.0).ceil() as usize) {
            let at = y(power.into());
            let label = if has_zeros && power == low as i32 {
                "0".to_owned()
            } else {
                format!("1e{power}")
            };
            let _ = write!(
                svg,
                "<path class=\"grid\" d=\"M{LEFT} {at:.1}H{RIGHT}\"/>\
                 <text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{label}</text>",
                LEFT - 6.0,
                at + 4.0
            );
        }
        let [first, last] = &self.ends;
        let middle = LEFT.midpoint(RIGHT);
        for (x, below, anchor, text) in [
            (LEFT, 18.0, "start", first.as_str()),
            (RIGHT, 18.0, "end", last),
            (middle, 36.0, "middle", self.axis),
        ] {
            let (y, text) = (BOTTOM + below, markup(text));
            let _ = write!(
                svg,
                "<text x=\"{x}\" y=\"{y}\" text-anchor=\"{anchor}\">{text}</text>"
            );
        }

        let mut legend = String::new();
        for series in &self.series {
            let class = series
                .device
                .map_or("limit".to_owned(), |it| format!("d{}", it % COLOURS));
            let spaces = series.values.len().saturating_sub(1) as f64;
            let points = series.values.iter().zip(0u32..).map(|(&value, index)| {
                let x = if spaces > 0.0 {
                    LEFT + f64::from(index) / spaces * (RIGHT - LEFT)
                } else {
                    middle
                };
                format!(
                    "{x:.1} {:.1}",
                    y(if value > 0.0 { value.log10() } else { low })
                )
            });
            let points = Vec::from_iter(points);
            let _ = write!(
                svg,
                "<path class=\"line {class}\" d=\"M{}\"/>",
                points.join("L")
            );
            if series.device.is_some() && points.len() <= 16 {
                let _ = write!(
                    svg,
                    "<path class=\"dots {class}\" d=\"M{}h0\"/>",
                    points.join("h0M")
                );
            }
            let _ = write!(
                legend,
                "<span class=\"key {class}\">{}</span>",
                markup(&series.label)
            );
        }
        Some(format!(
            "<figure><figcaption>{title}</figcaption>{svg}</svg><div>{legend}</div></figure>"
        ))
    }
}
