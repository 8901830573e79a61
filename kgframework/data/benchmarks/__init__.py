"""The datasets that are built in: public benchmarks, those derived from them, and the demo."""
