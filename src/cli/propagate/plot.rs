//! The picture of a run: time on the left and wavelength on the right; the output above, and below it
//! the evolution of each mode.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::traces::{Axis, Domain, peak};
use crate::io;
use crate::propagate::{Field, Propagation};

const FONT: &str = "sans-serif";
const WIDTH: u32 = 1400;
const LINES_HEIGHT: u32 = 440;
const MAP_HEIGHT: u32 = 340;
const SCALE_HEIGHT: u32 = 90;
/// The ranges shown, in dB.
const LINES_DEPTH: f64 = 60.0;
const MAP_DEPTH: f64 = 40.0;
const INPUT_COLOUR: RGBColor = RGBColor(175, 175, 175);

/// A file that a plot can be saved as.
pub(super) struct Target<'a> {
    path: &'a Path,
    is_svg: bool,
}

/// A block of pixels in the picture. Each format has a better way to hold it than shape by shape.
struct Raster {
    corner: (i32, i32),
    size: (u32, u32),
    rgb: Vec<u8>,
}

impl<'a> Target<'a> {
    pub fn new(path: &'a Path) -> Result<Self> {
        let is = |format: &str| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case(format))
        };
        if !is("png") && !is("svg") {
            bail!(
                "--plot saves a .png or an .svg file, and {} is neither",
                path.display()
            );
        }
        io::check_writable(path)?;
        Ok(Self {
            path,
            is_svg: is("svg"),
        })
    }

    pub fn draw(&self, job: &Propagation, field: &Field) -> Result<()> {
        // The font is built in, so a machine with none draws the same picture.
        plotters::style::register_font(FONT, FontStyle::Normal, ttf_noto_sans::REGULAR)
            .map_err(|_| anyhow!("cannot load the plot's font"))?;
        // A plane in f64, its powers, an axis and a transform are held at once.
        io::check_room::<crate::Complex<f64>>((3 * field.modes() + 6) * field.points())?;
        let figure = Figure::new(job, field);
        let bytes = if self.is_svg {
            figure.to_svg()?
        } else {
            figure.to_png()?
        };
        Ok(io::write_file(self.path, |file| file.write_all(&bytes))?)
    }
}

struct Figure<'a> {
    job: &'a Propagation,
    field: &'a Field,
    /// The planes that are drawn: no more than there are pixels for, and always the last.
    planes: Vec<usize>,
}

type Area<B> = DrawingArea<B, Shift>;
type Drawn<B, T> = Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

impl<'a> Figure<'a> {
    fn new(job: &'a Propagation, field: &'a Field) -> Self {
        let planes = match *field.shape() {
            [saved, _, _] => {
                let drawn = saved.min(MAP_HEIGHT as usize);
                (0..drawn)
                    .map(|at| at * (saved - 1) / (drawn - 1))
                    .collect()
            }
            _ => vec![0],
        };
        Self { job, field, planes }
    }

    fn size(&self) -> (u32, u32) {
        let maps = SCALE_HEIGHT + MAP_HEIGHT * self.field.modes() as u32;
        (
            WIDTH,
            LINES_HEIGHT + if self.planes.len() > 1 { maps } else { 0 },
        )
    }

    fn to_png(&self) -> Result<Vec<u8>> {
        let size = self.size();
        let mut rgb = vec![0; 3 * size.0 as usize * size.1 as usize];
        let rasters = self.draw(BitMapBackend::with_buffer(&mut rgb, size).into_drawing_area())?;
        for raster in rasters {
            let mut page = BitMapBackend::with_buffer(&mut rgb, size);
            page.blit_bitmap(raster.corner, raster.size, &raster.rgb)?;
        }
        encode_png(size, &rgb)
    }

    fn to_svg(&self) -> Result<Vec<u8>> {
        let mut svg = String::new();
        let rasters =
            self.draw(SVGBackend::with_string(&mut svg, self.size()).into_drawing_area())?;
        for Raster {
            corner: (x, y),
            size,
            rgb,
        } in rasters
        {
            let ((width, height), data) = (size, BASE64_STANDARD.encode(encode_png(size, &rgb)?));
            let image = format!(
                "<image x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" href=\"data:image/png;base64,{data}\"/>\n"
            );
            svg.insert_str(svg.rfind("</svg>").unwrap_or(svg.len()), &image);
        }
        Ok(svg.into_bytes())
    }

    /// Draws all but the rasters that it returns.
    fn draw<B: DrawingBackend>(&self, page: Area<B>) -> Drawn<B, Vec<Raster>> {
        page.fill(&WHITE)?;
        let mut rasters = Vec::new();
        for (side, domain) in page
            .split_evenly((1, 2))
            .iter()
            .zip([Domain::Time, Domain::Wavelength])
        {
            let axis = Axis::new(domain, self.job, self.field, &self.planes);
            let (top, rest) = side.split_vertically(LINES_HEIGHT);
            self.draw_lines(&top, &axis)?;
            if self.planes.len() > 1 {
                let (maps, bottom) = rest.split_vertically(rest.dim_in_pixel().1 - SCALE_HEIGHT);
                rasters.extend(self.draw_maps(&maps, &axis)?);
                rasters.push(draw_scale(&bottom)?);
            }
        }
        page.present()?;
        Ok(rasters)
    }

    fn powers(&self, axis: &Axis, plane: usize) -> Vec<Vec<f64>> {
        axis.powers(self.field.plane(plane).unwrap_or_default())
    }

    fn draw_lines<B: DrawingBackend>(&self, area: &Area<B>, axis: &Axis) -> Drawn<B, ()> {
        let modes = self.powers(axis, self.planes[self.planes.len() - 1]);
        let input = axis.powers(self.job.input().plane(0).unwrap_or_default());
        let most = Some(peak(&modes))
            .filter(|&most| most > 1e-200)
            .unwrap_or(1.0);
        let (title, label, heights) = match axis.domain {
            Domain::Time => ("Power", "power (W)", 0.0..1.1 * most),
            Domain::Wavelength => ("Spectrum", "spectral power (dB)", -LINES_DEPTH..10.0),
        };
        let height = |power: f64| match axis.domain {
            Domain::Time => power,
            Domain::Wavelength => decibels(power / most),
        };
        let title = format!("{title} at z = {} m", number(&self.job.length()));
        let mut chart = frame(area)
            .caption(title, (FONT, 22))
            .build_cartesian_2d(axis.range.clone(), heights.clone())?;
        (chart.configure_mesh())
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style((FONT, 17))
            .x_label_formatter(&number)
            .y_label_formatter(&number)
            .x_desc(axis_label(axis))
            .y_desc(label)
            .draw()?;

        let count = chart.plotting_area().dim_in_pixel().0 as usize;
        let line = |powers: &[f64], style: ShapeStyle| {
            let columns = axis.columns(powers, count).into_iter().enumerate();
            let point = |(at, power)| {
                (
                    axis.place(at as f64 + 0.5, count),
                    height(power).clamp(heights.start, heights.end),
                )
            };
            LineSeries::new(columns.map(point), style)
        };
        let inputs = input.iter().enumerate().map(|(mode, powers)| {
            (
                (mode == 0).then(|| "input".to_owned()),
                powers,
                INPUT_COLOUR.into(),
            )
        });
        let outputs = modes.iter().enumerate().map(|(mode, powers)| {
            (
                Some(format!("mode {mode}")),
                powers,
                mode_colour(mode, modes.len()).into(),
            )
        });
        for (name, powers, style) in inputs.chain(outputs) {
            let series = chart.draw_series(line(powers, style))?;
            if let Some(name) = name {
                let sample =
                    move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style.stroke_width(2));
                series.label(name).legend(sample);
            }
        }
        (chart.configure_series_labels())
            .position(SeriesLabelPosition::UpperRight)
            .background_style(WHITE.mix(0.8))
            .label_font((FONT, (300 / (modes.len() as u32 + 1)).min(16)))
            .draw()
    }

    fn draw_maps<B: DrawingBackend>(&self, area: &Area<B>, axis: &Axis) -> Drawn<B, Vec<Raster>> {
        let mut rasters = Vec::new();
        for (mode, area) in area
            .split_evenly((self.field.modes(), 1))
            .iter()
            .enumerate()
        {
            let mut chart = frame(area)
                .caption(format!("Mode {mode} along the fibre"), (FONT, 20))
                .build_cartesian_2d(axis.range.clone(), 0.0..self.job.length())?;
            (chart.configure_mesh())
                .disable_mesh()
                .label_style((FONT, 17))
                .x_label_formatter(&number)
                .y_label_formatter(&number)
                .y_labels(6)
                .x_desc(axis_label(axis))
                .y_desc("z (m)")
                .draw()?;
            rasters.push(Raster::over(&chart.plotting_area().strip_coord_spec()));
        }
        let width = rasters[0].size.0 as usize;
        let columns = |&plane: &usize| {
            self.powers(axis, plane)
                .iter()
                .map(|mode| axis.columns(mode, width))
                .collect()
        };
        let planes: Vec<Vec<Vec<f64>>> = self.planes.iter().map(columns).collect();
        let most = planes
            .iter()
            .map(|modes| peak(modes))
            .fold(f64::MIN_POSITIVE, f64::max);
        for (mode, raster) in rasters.iter_mut().enumerate() {
            raster.paint(|column, height| {
                let plane = &planes[(height * (planes.len() - 1) as f64).round() as usize];
                1.0 + decibels(plane[mode][column] / most) / MAP_DEPTH
            });
        }
        Ok(rasters)
    }
}

fn frame<B: DrawingBackend>(area: &Area<B>) -> ChartBuilder<'_, 'static, B> {
    let mut builder = ChartBuilder::on(area);
    builder
        .margin(10)
        .margin_right(25)
        .x_label_area_size(48)
        .y_label_area_size(75);
    builder
}

fn draw_scale<B: DrawingBackend>(area: &Area<B>) -> Drawn<B, Raster> {
    let mut chart = frame(area).build_cartesian_2d(-MAP_DEPTH..0.0, 0.0..1.0)?;
    (chart.configure_mesh())
        .disable_mesh()
        .disable_y_axis()
        .label_style((FONT, 17))
        .x_label_formatter(&number)
        .x_desc("dB, relative to the peak of all modes and planes")
        .draw()?;
    let mut raster = Raster::over(&chart.plotting_area().strip_coord_spec());
    let width = f64::from(raster.size.0);
    raster.paint(|column, _| column as f64 / width);
    Ok(raster)
}

impl Raster {
    fn over<B: DrawingBackend>(area: &Area<B>) -> Self {
        Self {
            corner: area.get_base_pixel(),
            size: area.dim_in_pixel(),
            rgb: Vec::new(),
        }
    }

    /// `level` takes a column and a height from 0 to 1, and gives a place on the colour scale from 0 to 1.
    fn paint(&mut self, level: impl Fn(usize, f64) -> f64) {
        let (width, height) = self.size;
        for row in (0..height).rev() {
            for column in 0..width as usize {
                let level = level(column, (f64::from(row) + 0.5) / f64::from(height));
                let RGBColor(red, green, blue) = ViridisRGB::get_color(level.clamp(0.0, 1.0));
                self.rgb.extend([red, green, blue]);
            }
        }
    }
}

fn encode_png((width, height): (u32, u32), rgb: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgb)?;
    writer.finish()?;
    Ok(bytes)
}

fn axis_label(axis: &Axis) -> &'static str {
    match axis.domain {
        Domain::Time => "time (ps)",
        Domain::Wavelength => "wavelength (nm)",
    }
}

fn mode_colour(mode: usize, modes: usize) -> HSLColor {
    let lightness = if mode.is_multiple_of(2) { 0.36 } else { 0.48 };
    HSLColor((0.6 + mode as f64 / modes as f64).fract(), 0.8, lightness)
}

fn decibels(ratio: f64) -> f64 {
    10.0 * ratio.max(1e-30).log10()
}

/// To seven figures at most, and with an exponent only where that is shorter.
fn number(value: &f64) -> String {
    let rounded = format!("{value:.6e}").parse().unwrap_or(*value) + 0.0;
    match rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) {
        true => format!("{rounded}"),
        false => format!("{rounded:e}"),
    }
}
