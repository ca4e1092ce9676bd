"""A session's matplotlib backend: Agg, where `plt.show()` adds the figures to the cell's outputs."""

from importlib import import_module

from sandlot_guest.python.cells import figures

FigureCanvas = import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
show = figures.show
