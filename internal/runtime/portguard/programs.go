package portguard

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

const arrivalName = "torpor_arrival"

// Offsets in struct __sk_buff and struct bpf_sock, from linux/bpf.h.
const (
	packetInterface = 36 // ingress_ifindex
	packetSocket    = 168
	socketState     = 72
)

// Numbers from the kernel and from the protocols.
const (
	stateConnecting = 2  // TCP_SYN_SENT
	stateListening  = 10 // TCP_LISTEN
	loopbackIndex   = 1
	fromIPHeader    = 1 // BPF_HDR_START_NET

	protocolTCP     = 6
	ipv4Size        = 20 // without options
	ipv4Next        = 9
	ipv4Source      = 12
	ipv4Destination = 16
	ipv6Size        = 40
	ipv6Next        = 6
	tcpDestination  = 2
	tcpFlags        = 13
	flagSYN         = 2
)

// The programs copy the start of a packet's two headers to these places on the stack.
const (
	tcpCopy     = -16
	tcpCopySize = 16
	ipCopy      = -40
	endpointKey = -48 // where the filter builds an [endpoint]
	projectCopy = -56 // the number of the listening instance's project, for which no register is left
)

// These registers survive a call.
const (
	packet = asm.R6
	own    = asm.R7 // the number of the listening instance
	bridge = asm.R8
	mask   = asm.R9
)

// Every program ends with these two labels.
const (
	pass = "pass"
	drop = "drop"
)

// outgoingProgram runs for each packet that a launch sends, and records the attempts to connect.
func outgoingProgram(attempts, rules, destinations *ebpf.Map) *ebpf.ProgramSpec {
	note := asm.Instructions{
		asm.Mov.Reg(asm.R3, asm.R0),
		asm.Add.Imm(asm.R3, reachableOffset),
		asm.LoadMapPtr(asm.R1, attempts.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, tcpCopy),
		asm.Mov.Imm(asm.R4, int32(ebpf.UpdateAny)),
		asm.FnMapUpdateElem.Call(),
		asm.JEq.Imm(asm.R0, 0, pass), // If the attempt cannot be recorded, drop it, or it would not be recognized as an app's.
	}
	return &ebpf.ProgramSpec{
		Name: "torpor_outgoing", Type: ebpf.CGroupSKB, AttachType: ebpf.AttachCGroupInetEgress,
		Instructions: slices.Concat(passUnless(stateConnecting), copyIPHeader(), findTCPHeader(pass), copyTCPHeader(),
			noteDestination(destinations), findRule(rules), note, verdicts(1)),
	}
}

// arrivalProgram runs for each packet that a launch receives, and judges the attempts to connect.
func arrivalProgram(attempts, rules *ebpf.Map) *ebpf.ProgramSpec {
	return &ebpf.ProgramSpec{
		Name: arrivalName, Type: ebpf.CGroupSKB, AttachType: ebpf.AttachCGroupInetIngress,
		Instructions: slices.Concat(passUnless(stateListening), findRule(rules), readAdmission(),
			copyIPHeader(), findTCPHeader(drop), copyTCPHeader(), passUnlessSYN(), judge(attempts), verdicts(1)),
	}
}

// filterProgram is arrivalProgram for a listener that the node opened, which is in no launch's cgroup.
func filterProgram(attempts, endpoints *ebpf.Map) *ebpf.ProgramSpec {
	begin := asm.Instructions{
		asm.Mov.Reg(packet, asm.R1),
		asm.Mov.Imm(asm.R2, 0), // A filter's packet begins at the TCP header.
	}
	findAdmission := asm.Instructions{
		asm.LoadMem(asm.R1, asm.RFP, ipCopy+ipv4Destination, asm.Word),
		asm.StoreMem(asm.RFP, endpointKey, asm.R1, asm.Word),
		asm.LoadMem(asm.R1, asm.RFP, tcpCopy+tcpDestination, asm.Half),
		asm.StoreImm(asm.RFP, endpointKey+4, 0, asm.Word),
		asm.StoreMem(asm.RFP, endpointKey+4, asm.R1, asm.Half),
		asm.LoadMapPtr(asm.R1, endpoints.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, endpointKey),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, drop),
	}
	const wholePacket = -1 // A filter returns how many bytes to keep.
	return &ebpf.ProgramSpec{
		Name: "torpor_filter", Type: ebpf.SocketFilter,
		Instructions: slices.Concat(begin, copyTCPHeader(), passUnlessSYN(), copyIPHeader(),
			findAdmission, readAdmission(), judge(attempts), verdicts(wholePacket)),
	}
}

func idleProgram() *ebpf.ProgramSpec {
	return &ebpf.ProgramSpec{Name: "torpor_idle", Type: ebpf.CGroupSKB, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 1), asm.Return()}}
}

// readAdmission loads the admission that R0 points at.
func readAdmission() asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R1, asm.R0, openOffset, asm.DWord),
		asm.JNE.Imm(asm.R1, 0, pass),
		asm.LoadMem(own, asm.R0, instanceOffset, asm.DWord),
		asm.LoadMem(asm.R1, asm.R0, projectOffset, asm.DWord),
		asm.StoreMem(asm.RFP, projectCopy, asm.R1, asm.DWord),
		asm.LoadMem(bridge, asm.R0, bridgeOffset, asm.Word),
		asm.LoadMem(mask, asm.R0, maskOffset, asm.Word),
	}
}

// passUnless begins a cgroup's program, and passes the packet unless its socket is in the
// given state. Nothing more runs for the packets of an open connection.
func passUnless(state int32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(packet, asm.R1),
		asm.LoadMem(asm.R1, packet, packetSocket, asm.DWord),
		asm.JEq.Imm(asm.R1, 0, pass),
		asm.LoadMem(asm.R1, asm.R1, socketState, asm.Word),
		asm.JNE.Imm(asm.R1, state, pass),
	}
}

// findRule points R0 at the cgroup's rule.
func findRule(rules *ebpf.Map) asm.Instructions {
	return asm.Instructions{
		asm.LoadMapPtr(asm.R1, rules.FD()),
		asm.Mov.Imm(asm.R2, 0),
		asm.FnGetLocalStorage.Call(),
	}
}

func copyIPHeader() asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, packet),
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, ipCopy),
		asm.Mov.Imm(asm.R4, ipv4Size),
		asm.Mov.Imm(asm.R5, fromIPHeader),
		asm.FnSkbLoadBytesRelative.Call(),
		asm.JNE.Imm(asm.R0, 0, drop),
	}
}

// loadIPVersion puts 4 or 6 in R1.
func loadIPVersion() asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R1, asm.RFP, ipCopy, asm.Byte),
		asm.RSh.Imm(asm.R1, 4),
	}
}

// findTCPHeader puts the TCP header's offset in R2. It jumps to otherwise
// unless TCP directly follows the IP header.
func findTCPHeader(otherwise string) asm.Instructions {
	return slices.Concat(loadIPVersion(), asm.Instructions{
		asm.Mov.Imm(asm.R2, ipv6Size),
		asm.LoadMem(asm.R3, asm.RFP, ipCopy+ipv6Next, asm.Byte),
		asm.JEq.Imm(asm.R1, 6, "measured"),
		asm.LoadMem(asm.R2, asm.RFP, ipCopy, asm.Byte),
		asm.And.Imm(asm.R2, 0xf), // IPv4 gives its header's length in words.
		asm.LSh.Imm(asm.R2, 2),
		asm.LoadMem(asm.R3, asm.RFP, ipCopy+ipv4Next, asm.Byte),
		asm.JNE.Imm(asm.R3, protocolTCP, otherwise).WithSymbol("measured"),
	})
}

// copyTCPHeader copies the TCP header to the stack, from the offset in R2.
func copyTCPHeader() asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, packet),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, tcpCopy),
		asm.Mov.Imm(asm.R4, tcpCopySize),
		asm.FnSkbLoadBytes.Call(),
		asm.JNE.Imm(asm.R0, 0, drop),
	}
}

// passUnlessSYN passes the later packets of a TCP handshake. They have an
// effect only if the first packet was admitted.
func passUnlessSYN() asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R1, asm.RFP, tcpCopy+tcpFlags, asm.Byte),
		asm.And.Imm(asm.R1, flagSYN),
		asm.JEq.Imm(asm.R1, 0, pass),
	}
}

// judge jumps to pass if an attempt is admitted. Otherwise it jumps to drop, or falls through to it.
func judge(attempts *ebpf.Map) asm.Instructions {
	fromApp := asm.Instructions{
		asm.LoadMapPtr(asm.R1, attempts.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, tcpCopy),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "no app"),
		asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord),
		asm.LoadMem(asm.R2, asm.RFP, projectCopy, asm.DWord),
		asm.JEq.Reg(asm.R1, asm.R2, pass),
	}
	for i := range int16(len(reachable{})) {
		fromApp = append(fromApp, asm.LoadMem(asm.R1, asm.R0, 8*i, asm.DWord), asm.JEq.Reg(asm.R1, own, pass))
	}
	fromLoopback := asm.Instructions{
		asm.Ja.Label(drop),
		asm.LoadMem(asm.R1, packet, packetInterface, asm.Word).WithSymbol("no app"),
		asm.JEq.Imm(asm.R1, loopbackIndex, pass),
	}
	// The machine's own programs reach a container from an address on its bridge.
	fromBridge := asm.Instructions{
		asm.JNE.Imm(asm.R1, 4, drop),
		asm.LoadMem(asm.R1, asm.RFP, ipCopy+ipv4Source, asm.Word),
		asm.And.Reg(asm.R1, mask),
		asm.JEq.Reg(asm.R1, bridge, pass),
	}
	return slices.Concat(fromApp, fromLoopback, loadIPVersion(), fromBridge)
}

func verdicts(passed int32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Imm(asm.R0, 0).WithSymbol(drop),
		asm.Return(),
		asm.Mov.Imm(asm.R0, passed).WithSymbol(pass),
		asm.Return(),
	}
}
