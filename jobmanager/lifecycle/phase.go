package lifecycle

import "slices"

// A phase is how far an attempt has come.
//
//	starting → ready → numbered → restoring → running → failed → dismissed
//	                   adopting ↗
//
// An attempt only ever moves to the right. It goes through the phases up to
// running in order, and can jump from any of them to failed or to dismissed.
type phase int

const (
	// In phaseStarting, the TaskManagers fetch the job's binary and start the
	// workers, and each worker makes the job's plan. The phase ends when the
	// last worker has reported its plan and its address.
	phaseStarting phase = iota

	// In phaseReady, all workers wait for orders. They have not touched the
	// job's state, sources or sinks, and etcd knows nothing of the attempt, so
	// it can be dismissed at no cost. A successor stays in this phase until the
	// attempt that it replaces has ended. A probe never goes further.
	phaseReady

	// In phaseNumbered, the attempt's number is being written to the job's
	// record. The workers are deployed only once that write is durable, so no
	// two deployed attempts share a number or a checkpoint id, whoever leads.
	phaseNumbered

	// In phaseAdopting, a new leader waits for the TaskManagers to report the
	// workers of an attempt that an earlier leader deployed. It is that
	// attempt's first phase, and no other attempt has it.
	phaseAdopting

	// In phaseRestoring, the workers have been deployed. They restore their
	// state and open their operators. From here on the attempt has a
	// coordinator, and a worker that falls silent fails it.
	phaseRestoring

	// In phaseRunning, every subtask has its state. The coordinator takes
	// checkpoints, and the job may start a successor.
	phaseRunning

	// In phaseFailed, a worker has failed or been lost, and attempt.failure
	// says how. The coordinator sends no more commands. The workers' reports
	// still count, since one may give a better cause or confirm a commit. The
	// phase ends when the job records the failure.
	phaseFailed

	// In phaseDismissed, the workers have been told to stop. Their reports are
	// ignored and their slots count as free, though the processes may live on
	// for a while.
	phaseDismissed
)

// enter moves the attempt on to a phase. It does nothing if the attempt is
// already past that phase, as when a worker reports Running after another has failed.
func (a *attempt) enter(next phase) { a.phase = max(a.phase, next) }

// in reports whether the attempt is in one of the phases. A nil attempt is in none.
func (a *attempt) in(phases ...phase) bool { return a != nil && slices.Contains(phases, a.phase) }

// wasDeployed reports whether the attempt ever reached phaseRestoring, and so
// has a coordinator. It stays true after a failure or a dismissal. A nil attempt was not deployed.
func (a *attempt) wasDeployed() bool { return a != nil && a.coordinator != nil }
