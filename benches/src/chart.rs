//! Draws bar charts side by side, as SVG.

use crate::report::whole;

const NAMES: usize = 120;
const PANEL: usize = 340;
const LONGEST_BAR: f64 = 270.0;
const TOP: usize = 40;
const ROW: usize = 26;

/// One panel for each title, with one bar for each name. The first name stands out.
pub fn bars(names: &[&str], panels: &[(&str, Vec<f64>)]) -> String {
    let (width, height) = (NAMES + PANEL * panels.len(), TOP + ROW * names.len() + 8);
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
    ];
    for (row, name) in names.iter().enumerate() {
        lines.push(format!(r#"<text x="{}" y="{}" text-anchor="end">{name}</text>"#, NAMES - 8, TOP + ROW * row + 14));
    }
    for (panel, (title, values)) in panels.iter().enumerate() {
        let (x, greatest) = (NAMES + PANEL * panel, values.iter().copied().fold(0.0, f64::max));
        lines.push(format!(r#"<text x="{x}" y="24" font-weight="bold">{title}</text>"#));
        for (row, &value) in values.iter().enumerate() {
            let (y, length) = (TOP + ROW * row, value / greatest * LONGEST_BAR);
            let fill = if row == 0 { "#c2410c" } else { "#94a3b8" };
            lines.push(format!(r#"<rect x="{x}" y="{y}" width="{length:.0}" height="19" fill="{fill}"/>"#));
            lines.push(format!(r#"<text x="{:.0}" y="{}">{}</text>"#, x as f64 + length + 6.0, y + 14, whole(value)));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}
