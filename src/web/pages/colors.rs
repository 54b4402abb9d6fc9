//! The colours that follow from the operator's accent, each readable where it is used.

type Rgb = [u8; 3];

const BLACK: Rgb = [0; 3];
const WHITE: Rgb = [255; 3];
/// Of the style sheet's backgrounds, the darkest in the light scheme and the lightest in the dark one.
const DARKEST_LIGHT: Rgb = [0xfd, 0xe9, 0xea];
const LIGHTEST_DARK: Rgb = [0x34, 0x28, 0x11];
/// WCAG's 4.5 for text, and a margin.
const MIN_CONTRAST: f64 = 5.0;

/// As CSS.
pub struct Palette {
    pub accent: String,
    pub on_accent: String,
    pub link_on_light: String,
    pub link_on_dark: String,
}

impl Palette {
    pub fn around(accent: Rgb) -> Palette {
        Palette {
            accent: css(accent),
            on_accent: css(if contrast(accent, WHITE) >= contrast(accent, BLACK) { WHITE } else { BLACK }),
            link_on_light: css(readable(accent, BLACK, DARKEST_LIGHT)),
            link_on_dark: css(readable(accent, WHITE, LIGHTEST_DARK)),
        }
    }
}

fn css([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// `color` with as little of `ink` mixed in as makes it stand out from `background`.
fn readable(color: Rgb, ink: Rgb, background: Rgb) -> Rgb {
    let mixed = |percent: u32| -> Rgb {
        std::array::from_fn(|at| ((u32::from(color[at]) * (100 - percent) + u32::from(ink[at]) * percent) / 100) as u8)
    };
    (0..100).map(mixed).find(|mix| contrast(*mix, background) >= MIN_CONTRAST).unwrap_or(ink)
}

/// This and `luminance` are WCAG 2's formulas.
fn contrast(one: Rgb, other: Rgb) -> f64 {
    let ratio = (luminance(one) + 0.05) / (luminance(other) + 0.05);
    ratio.max(ratio.recip())
}

fn luminance(color: Rgb) -> f64 {
    let linear = |share: f64| if share <= 0.04045 { share / 12.92 } else { ((share + 0.055) / 1.055).powf(2.4) };
    let [red, green, blue] = color.map(|channel| linear(f64::from(channel) / 255.0));
    0.2126 * red + 0.7152 * green + 0.0722 * blue
}
