//! Shapes and text in pixels, on plotters' SVG backend.

use super::COLOURS;
use super::Series;
use crate::report::text::printable;
use plotters::coord::Shift;
use plotters::element::{DashedPathElement, Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub(super) type Pixel = (i32, i32);

pub(super) const INK: RGBColor = RGBColor(34, 34, 34);
pub(super) const MUTED: RGBColor = RGBColor(102, 102, 102);
pub(super) const GRID: RGBColor = RGBColor(228, 228, 228);

/// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
const PALETTE: [RGBColor; COLOURS] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(50, 50, 50),
    RGBColor(153, 153, 153),
];

pub(super) fn colour(series: &Series) -> RGBColor {
    PALETTE[series.colour % COLOURS]
}

/// How text is set. Its size is in pixels.
#[derive(Clone, Copy)]
pub(super) struct Type {
    pub size: f64,
    pub colour: RGBColor,
    pub bold: bool,
}

impl Type {
    /// About how wide `text` is, erring on the wide side.
    pub fn width(self, text: &str) -> i32 {
        let ems = text.chars().map(|c| match c {
            'i' | 'j' | 'l' | 'I' | '.' | ',' | ':' | ';' | '\'' | ' ' => 0.32,
            'f' | 'r' | 't' | '-' | '(' | ')' | '/' => 0.41,
            'a'..='z' | '0'..='9' if c != 'm' && c != 'w' => 0.635,
            'A'..='Z' if c != 'M' && c != 'W' => 0.74,
            _ => 0.97,
        });
        (ems.sum::<f64>() * self.size * if self.bold { 1.14 } else { 1.0 }).ceil() as i32
    }

    /// `text`, with its middle cut out if it is wider than `room`.
    pub fn fit(self, text: &str, room: i32) -> String {
        let chars: Vec<char> = text.replace('\n', " ").chars().collect();
        let shortened = |keep: usize| match keep < chars.len() {
            true => chars[..keep.div_ceil(2)]
                .iter()
                .chain(&['…'])
                .chain(&chars[chars.len() - keep / 2..])
                .collect(),
            false => chars.iter().collect::<String>(),
        };
        (0..=chars.len().min(300))
            .rev()
            .map(shortened)
            .find(|text| self.width(text) <= room)
            .unwrap_or_default()
    }
}

pub(super) struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// Draws on a white page of `size`, and returns it as SVG.
pub(super) fn paint(size: Pixel, draw: impl FnOnce(&Canvas)) -> String {
    let mut svg = String::new();
    let canvas = Canvas(
        SVGBackend::with_string(&mut svg, (size.0 as u32, size.1 as u32)).into_drawing_area(),
    );
    canvas.rectangle((0, 0), size, WHITE.into());
    draw(&canvas);
    drop(canvas);
    svg
}

impl<'a> Canvas<'a> {
    fn put<E: Drawable<SVGBackend<'a>>>(&self, element: &E)
    where
        for<'b> &'b E: PointCollection<'b, Pixel>,
    {
        self.0.draw(element).expect("drawing into a string cannot fail");
    }

    pub fn line(&self, points: &[Pixel], colour: RGBColor, width: u32) {
        self.put(&PathElement::new(points, colour.stroke_width(width)));
    }

    pub fn dashes(&self, points: &[Pixel], colour: RGBColor, width: u32) {
        self.put(&DashedPathElement::new(points.to_vec(), 12, 7, colour.stroke_width(width)));
    }

    pub fn series_line(&self, points: &[Pixel], series: &Series) {
        let (dash, gap) = match series.pattern % 4 {
            0 => return self.line(points, colour(series), 3),
            1 => (12, 7),
            2 => (3, 5),
            _ => (24, 6),
        };
        self.put(&DashedPathElement::new(
            points.to_vec(),
            dash,
            gap,
            colour(series).stroke_width(3),
        ));
    }

    pub fn rectangle(&self, from: Pixel, to: Pixel, colour: RGBAColor) {
        self.put(&Rectangle::new([from, to], colour.filled()));
    }

    /// Each series has a shape of its own, so that a print in grey can be read.
    pub fn marker(&self, (x, y): Pixel, series: &Series) {
        let corners: &[Pixel] = match series.shape % 5 {
            0 => return self.put(&Circle::new((x, y), 7, colour(series).filled())),
            1 => &[(-6, -6), (6, -6), (6, 6), (-6, 6)],
            2 => &[(0, -9), (8, 6), (-8, 6)],
            3 => &[(0, -9), (8, 0), (0, 9), (-8, 0)],
            _ => &[(0, 9), (8, -6), (-8, -6)],
        };
        let corners: Vec<Pixel> = corners.iter().map(|(dx, dy)| (x + dx, y + dy)).collect();
        self.put(&Polygon::new(corners, colour(series).filled()));
    }

    /// Text centred on the height of `at`.
    pub fn text(&self, text: &str, at: Pixel, face: Type, anchor: HPos) {
        self.put(&Text::new(
            printable(text),
            at,
            Canvas::style(face).pos(Pos::new(anchor, VPos::Center)),
        ));
    }

    /// Text that reads upwards, centred on `at`.
    pub fn upright_text(&self, text: &str, at: Pixel, face: Type) {
        let style = Canvas::style(face).pos(Pos::new(HPos::Center, VPos::Center));
        self.put(&Text::new(printable(text), at, style.transform(FontTransform::Rotate270)));
    }

    fn style(face: Type) -> TextStyle<'static> {
        let weight = if face.bold { FontStyle::Bold } else { FontStyle::Normal };
        // The backend divides sizes by 1.24.
        FontDesc::new(
            FontFamily::Name("DejaVu Sans, Verdana, sans-serif"),
            face.size * 1.24,
            weight,
        )
        .color(&face.colour)
    }
}
