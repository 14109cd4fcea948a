//go:build linux

package conformance

import (
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// A container costs ten times a trip in the built-in sandbox, so each of these
// back ends has a share of the tests that call everywhere: the core, and those
// that bear on what sets it apart. FERRY_TEST_EVERYWHERE=1 gives all to all.
type share struct {
	backend
	tests []func(*testing.T)
}

func shares() []share {
	core := []func(*testing.T){
		TestEditsComeHomeUncommitted, TestPromise2WhatRunsIsWhatYouHave, TestPromise4CommitsComeHome, TestPromise5TheCommandCannotTouchTheHost,
		TestPromise5TheProxyIsTheOnlyWayOut,
	}
	more := func(tests ...func(*testing.T)) []func(*testing.T) { return slices.Concat(core, tests) }
	return []share{
		{inDocker, more(
			TestPromise1SendingChangesNothing, TestPromise2LFSFilesAreTheirRealBytes, TestPromise3GitWorksAroundACommittedSecret,
			TestPromise5TheCommandSeesNoProcessOfTheHost, TestPromise5TheCommandCannotReachTheHostsLoopback, TestPromise4WhatCannotBeReadIsNoDeletion,
			TestStreamsPassByteForByte, TestATimeoutStopsTheCommandAndKeepsItsEdits, TestAFullScreenProgramHasATerminal, TestFerryInsideFerryRunsInPlace,
			TestAPublishedPortLeadsInside, TestSessionKeepsItsSandbox, TestLayoutShowsSourcesFilesAndSyncedFolders, TestKitAndConversationReachEverySandbox,
			TestPromise3ARunReadsOnlyTheHistoryThatItWasSent,
		)},
		{inDockerAsRoot, append(core[:4:4], TestSessionMergesThreeWaysInBothDirections)},
		{inRootlessDocker, core[:2]},
		{inDockerOverSSH, core[:1]},
		{inPodman, more(TestPromise5TheCommandCannotReachTheHostsLoopback, TestASecondInterruptKillsAndEditsSoFarComeHome)},
		{inRootlessPodman, more(TestAWorkspaceKeepsCachesUntilFresh, TestOnlyAllowedVariablesPass, TestSessionKeepsItsSandbox)},
		{inPod, more(TestPromise3AKeyIsUsedAndNeverSeen, TestPromise3ARunReadsOnlyTheHistoryThatItWasSent)},
		{onVolume, more(
			TestPromise6AWarmTripMovesOnlyWhatChanged, TestPromise5RunsSideBySideAreApart, TestPromise4ARunOutlivesTheFerryThatStartedIt,
			TestStreamsPassByteForByte, TestPromise4GCKeepsLiveHeldAndUncollectedResults, TestPromise3AKeyIsUsedAndNeverSeen, TestAPublishedPortLeadsInside,
			TestSessionKeepsItsSandbox, TestLayoutShowsSourcesFilesAndSyncedFolders, TestPromise3ARunReadsOnlyTheHistoryThatItWasSent,
		)},
	}
}

// containerBackends is set by init, since the tests that it names refer to it.
var containerBackends func(*testing.T) []backend

func init() {
	containerBackends = func(t *testing.T) (chosen []backend) {
		isThis := func(test func(*testing.T)) bool {
			return strings.HasSuffix(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), "."+t.Name())
		}
		for _, s := range shares() {
			if os.Getenv("FERRY_TEST_EVERYWHERE") != "" || slices.ContainsFunc(s.tests, isThis) {
				chosen = append(chosen, s.backend)
			}
		}
		return chosen
	}
}
