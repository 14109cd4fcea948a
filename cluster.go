package ferry

// preparePod sets t.placer.Start.Pod. The agent and the network are prepared by then.
func (t *trip) preparePod() {}
