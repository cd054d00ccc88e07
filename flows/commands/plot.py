"""cope plot"""

from argparse import Namespace
from pathlib import Path

import xarray as xr
from matplotlib.backend_bases import FigureCanvasBase

from cope.errors import InputError, unknown
from cope.files import replacing
from cope.results.study import check_study
from cope.results.study_plots import plot_study


def main(args: Namespace) -> int:
    source = Path(args.results)
    out = Path(args.out) if args.out else source.with_suffix(".png")
    formats = FigureCanvasBase.get_supported_filetypes()
    if out.suffix[1:].lower() not in formats:
        raise unknown("figure format", out.suffix[1:], formats)
    if source.is_dir():
        from cope.flows.regression.nights import plot_nights

        figure = plot_nights(source)
    else:
        try:
            dataset = xr.load_dataset(source)
        except (OSError, ValueError, TypeError, IndexError):
            problem = "is not a whole NetCDF file" if source.exists() else "does not exist"
            raise InputError(f"{source} {problem}.") from None
        figure = plot_study(check_study(dataset, str(source)))
    with replacing(out) as temporary:
        figure.savefig(temporary)
    print(f"Wrote {out}.")
    return 0
