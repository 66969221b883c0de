// A test peer on Debian's OpenIGTLink library. It sends a pointer as TDATA, then prints what it receives.
#include <cstdlib>
#include <iostream>
#include <vector>

#include <igtlClientSocket.h>
#include <igtlImageMessage.h>
#include <igtlPolyDataMessage.h>
#include <igtlStatusMessage.h>
#include <igtlStringMessage.h>
#include <igtlTrackingDataMessage.h>

template <class Message>
typename Message::Pointer body(igtl::ClientSocket* socket, igtl::MessageHeader* header) {
  auto message = Message::New();
  message->SetMessageHeader(header);
  message->AllocatePack();
  socket->Receive(message->GetPackBodyPointer(), message->GetPackBodySize());
  if (!(message->Unpack(1) & igtl::MessageHeader::UNPACK_BODY)) std::exit(2);  // A wrong checksum.
  return message;
}

int main(int, char** arguments) {
  auto socket = igtl::ClientSocket::New();
  if (socket->ConnectToServer("127.0.0.1", std::atoi(arguments[1]))) return 1;
  auto tool = igtl::TrackingDataElement::New();
  tool->SetName("Pointer");
  tool->SetType(igtl::TrackingDataElement::TYPE_6D);
  tool->SetPosition(std::atof(arguments[2]), std::atof(arguments[3]), std::atof(arguments[4]));
  auto tools = igtl::TrackingDataMessage::New();
  tools->AddTrackingDataElement(tool);
  tools->Pack();
  socket->Send(tools->GetPackPointer(), tools->GetPackSize());

  for (int count = 0; count < 24; ++count) {
    auto header = igtl::MessageHeader::New();
    header->InitPack();
    socket->Receive(header->GetPackPointer(), header->GetPackSize());
    header->Unpack();
    const std::string type = header->GetDeviceType();
    std::cout << header->GetDeviceName() << '\t';
    if (type == "IMAGE") {
      auto image = body<igtl::ImageMessage>(socket, header);
      int size[3];
      float spacing[3], centre[3];
      image->GetDimensions(size);
      image->GetSpacing(spacing);
      image->GetOrigin(centre);
      std::cout << size[0] << ' ' << size[1] << ' ' << image->GetNumComponents() << ' ' << spacing[0] << ' '
                << centre[0] << ' ' << centre[1] << ' ' << centre[2];
    } else if (type == "POLYDATA") {  // How many triangles; the middle point, and its first attribute.
      auto mesh = body<igtl::PolyDataMessage>(socket, header);
      const int middle = mesh->GetPoints()->GetNumberOfPoints() / 2;
      float point[3];
      mesh->GetPoints()->GetPoint(middle, point);
      std::vector<float> labels(mesh->GetAttribute(0)->GetSize());
      mesh->GetAttribute(0)->GetData(labels.data());
      std::cout << mesh->GetPolygons()->GetNumberOfCells() << ' ' << point[0] << ' ' << point[1] << ' ' << point[2]
                << ' ' << labels[middle];
    } else if (type == "STATUS") {
      std::cout << body<igtl::StatusMessage>(socket, header)->GetStatusString();
    } else {
      std::cout << body<igtl::StringMessage>(socket, header)->GetString();
    }
    std::cout << std::endl;
  }
}
