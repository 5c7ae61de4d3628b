package task

// SetOutputFolder records the folder in which the operator keeps hidden files.
func (c *Checkpoint) SetOutputFolder(folder string) { c.saved.OutputFolder = folder }
